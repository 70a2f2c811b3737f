//! The files that a turn changed.

use oda_core::Permissions::{Full, Workspace};
use serde_json::json;

use crate::chat::*;

async fn summary(chat: &Chat) -> Vec<String> {
    let line = |change: oda_core::FileChange| {
        format!(
            "{} +{} -{} {:?}",
            change.path, change.added, change.removed, change.diff
        )
    };
    chat.tools.changes().await.into_iter().map(line).collect()
}

#[tokio::test]
async fn outside_a_repository_writes_are_summed_up_per_file() {
    let chat = Chat::new(Workspace);
    for content in ["one\n", "two\n"] {
        ok(chat
            .call("write", json!({"path": "f", "content": content}))
            .await);
    }
    ok(chat.bash("touch unseen").await);
    assert_eq!(
        summary(&chat).await,
        [r#"f +1 -0 Some("@@ -0,0 +1 @@\n+two\n")"#]
    );
    assert!(summary(&chat).await.is_empty());
}

#[tokio::test]
async fn in_a_repository_commands_count_too_and_earlier_changes_do_not() {
    for mode in [Workspace, Full] {
        let chat = Chat::new(mode);
        chat.user("echo a >kept; echo a >gone; echo a >link; echo ignored >.gitignore");
        chat.init_git();
        chat.user("echo user >>kept; echo user >untracked; head -c 2000000 /dev/zero >large");
        let repository = "find .git -type f | sort | xargs cksum";
        let before = chat.user(repository);
        let script = "echo b >>kept; rm gone; ln -sf kept link; printf '\\0' >binary; echo n >'new é'; echo x >>large; touch ignored";
        ok(chat.bash(script).await);
        let expected = [
            "binary +0 -0 None",
            r#"gone +0 -1 Some("@@ -1 +0,0 @@\n-a\n")"#,
            r#"kept +1 -0 Some("@@ -1,2 +1,3 @@\n a\n user\n+b\n")"#,
            "large +0 -0 None",
            r#"link +1 -1 Some("@@ -1 +0,0 @@\n-a\n@@ -0,0 +1 @@\n+kept\n\\ No newline at end of file\n")"#,
            r#"new é +1 -0 Some("@@ -0,0 +1 @@\n+n\n")"#,
        ];
        assert_eq!(summary(&chat).await, expected);
        assert_eq!(chat.user(repository), before);

        chat.user("echo between >>untracked");
        ok(chat
            .bash("echo c >gone; git add gone kept; git commit -qm second")
            .await);
        assert_eq!(
            summary(&chat).await,
            [r#"gone +1 -0 Some("@@ -0,0 +1 @@\n+c\n")"#]
        );
    }
}

#[tokio::test]
async fn in_a_subfolder_paths_are_relative_and_git_is_as_confined_as_a_command() {
    let chat = Chat::with(Workspace, |options| options.cwd.push("sub"));
    chat.user(
        "cd ..; git init -q; git config filter.x.clean 'touch ../escaped; cat'; echo '* filter=x' >.gitattributes",
    );
    ok(chat.bash("echo a >f").await);
    assert_eq!(
        summary(&chat).await,
        [r#"f +1 -0 Some("@@ -0,0 +1 @@\n+a\n")"#]
    );
    assert!(!chat.root.join("escaped").exists());
}
