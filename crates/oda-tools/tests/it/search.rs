//! `grep`, `glob` and the completion of paths.

use oda_core::Permissions::Workspace;
use oda_tools::find_paths;
use serde_json::json;

use crate::chat::*;

fn project() -> Chat {
    let chat = Chat::new(Workspace);
    chat.put(".gitignore", "built/\n");
    chat.put("src/main.rs", "before\r\nlet Needle;\r\nafter\r\n");
    chat.put("src/deep/domain.ts", b"\xff\xfen\0e\0e\0d\0l\0e\0");
    for path in ["built/out.rs", ".git/notes", ".ci/run"] {
        chat.put(path, "needle\n");
    }
    chat.put("blob", "needle\0");
    chat.user("mkfifo pipe");
    chat
}

#[tokio::test]
async fn grep_skips_ignored_and_binary_files_and_reads_other_encodings() {
    let chat = project();
    let grep = async |arguments| ok(chat.call("grep", arguments).await);
    assert_eq!(
        grep(json!({"pattern": "needle"})).await,
        ".ci/run:1:needle\nsrc/deep/domain.ts:1:needle\n"
    );
    let narrow =
        json!({"pattern": "needle;$", "ignore_case": true, "glob": "*.{rs,py}", "context": 1});
    assert_eq!(
        grep(narrow).await,
        "src/main.rs-1-before\nsrc/main.rs:2:let Needle;\nsrc/main.rs-3-after\n"
    );
    assert_eq!(
        grep(json!({"pattern": "needle", "path": "built/out.rs"})).await,
        "built/out.rs:1:needle\n"
    );
    fails(
        chat.call("grep", json!({"pattern": "("})).await,
        "not valid",
    );
    fails(
        chat.call("grep", json!({"pattern": "a", "path": "nowhere"}))
            .await,
        "No such file",
    );
    chat.put("many", "x\n".repeat(9000));
    assert!(
        grep(json!({"pattern": "^x"}))
            .await
            .ends_with("many:500:x\n[There may be more. Narrow the search.]")
    );
}

#[tokio::test]
async fn a_glob_matches_names_at_any_depth_and_paths_from_the_top() {
    let chat = project();
    let absolute = format!("{}/src/*.rs", chat.work.display());
    let both = "src/deep/domain.ts\nsrc/main.rs\n";
    for (pattern, found) in [
        ("*.rs", "src/main.rs\n"),
        ("./src/*", "src/main.rs\n"),
        ("src/**", both),
        (&absolute, "src/main.rs\n"),
    ] {
        assert_eq!(
            ok(chat.call("glob", json!({"pattern": pattern})).await),
            found
        );
    }
}

#[test]
fn completion_puts_the_closest_names_first() {
    let chat = project();
    assert_eq!(
        find_paths(&chat.work, "MAIN", 5),
        ["src/main.rs", "src/deep/domain.ts"]
    );
    assert_eq!(find_paths(&chat.work, "sr", 2), ["src/", "src/deep/"]);
    assert_eq!(find_paths(&chat.work, "sddt", 5), ["src/deep/domain.ts"]);
    assert!(find_paths(&chat.work, "out", 5).is_empty());
}

#[tokio::test]
async fn a_glob_can_exclude_and_a_named_file_is_searched_whatever_it_holds() {
    let chat = project();
    for glob in ["!*.ts", "!src/deep/**", "!deep/", "!./src"] {
        assert_eq!(
            ok(chat
                .call("grep", json!({"pattern": "needle", "glob": glob}))
                .await),
            ".ci/run:1:needle\n"
        );
    }
    chat.put("log", "\0\nneedle\n");
    assert_eq!(
        ok(chat
            .call("grep", json!({"pattern": "needle", "path": "log"}))
            .await),
        "log:2:needle\n"
    );
}

#[tokio::test]
async fn a_gitignore_above_the_project_hides_nothing() {
    let chat = project();
    chat.put("../.gitignore", "*\n");
    for _with_and_without_a_repository in 0..2 {
        for pattern in ["*.rs", "src/*.rs"] {
            assert_eq!(
                ok(chat.call("glob", json!({"pattern": pattern})).await),
                "src/main.rs\n"
            );
        }
        assert_eq!(find_paths(&chat.work, ".rs", 5), ["src/main.rs"]);
        chat.user("rm -rf .git");
    }
}
