//! Stores of secrets are hidden, and the secrets that work needs are redacted.

use super::*;

const TOKEN: &str = "ghp_DUMMY0123456789abcdefghij";

#[test]
fn stores_of_secrets_cannot_be_read_even_if_they_come_later() {
    in_each_system(async || {
        let chat = chat_with(Workspace, |options| {
            set_variable(options, "KUBECONFIG", options.cwd.with_file_name("cluster"))
        });
        chat.user("cd ..; mkdir -p .ssh .config/gh dotfiles; echo DUMMY | tee .ssh/id .config/gh/hosts.yml .netrc cluster dotfiles/key
 ln -s ../dotfiles/key .ssh/linked; ln -s ../.ssh/id work/link; echo plain >notes");
        ok(chat.bash("cat ~/notes").await);
        chat.user("cd ..; mkdir .aws; echo DUMMY >.aws/credentials; echo DUMMY >new; mv new .netrc; echo plain >later");
        for path in [
            "~/.ssh/id",
            "~/.config/gh/hosts.yml",
            "~/.netrc",
            "~/cluster",
            "~/dotfiles/key",
            "link",
            "~/.aws/credentials",
        ] {
            refused(&chat, &[&format!("grep DUMMY {path}")]).await;
            fails(chat.call("read", json!({"path": path})).await, "`readable`");
        }
        refused(
            &chat,
            &[
                "ln ~/.ssh/id hard",
                "grep DUMMY /proc/self/root$HOME/.ssh/id",
            ],
        )
        .await;
        assert_eq!(
            ok(chat
                .call("grep", json!({"pattern": "DUMMY", "path": "~"}))
                .await),
            "No matches.\n"
        );
        assert_eq!(ok(chat.bash("cat ~/later").await), "plain\n");
    });
}

#[test]
fn the_config_can_show_a_store_but_never_odas_own_data() {
    in_each_system(async || {
        let chat = chat_with(Workspace, |options| {
            options.sandbox.readable = vec![
                "~/.aws".into(),
                "~/.ssh/known_hosts".into(),
                "~/data".into(),
            ]
        });
        chat.user(
            "cd ..; mkdir .ssh .aws; echo x | tee .ssh/id .ssh/known_hosts .aws/config data/token",
        );
        assert_eq!(
            ok(chat.bash("cat ~/.aws/config ~/.ssh/known_hosts").await),
            "x\nx\n"
        );
        ok(chat
            .call("read", json!({"path": "~/.ssh/known_hosts"}))
            .await);
        refused(
            &chat,
            &[
                "grep x ~/.ssh/id",
                "grep x ~/data/token",
                "touch ~/.aws/config",
            ],
        )
        .await;
    });
}

#[test]
fn secret_variables_stay_outside_unless_work_needs_them() {
    in_each_system(async || {
        let chat = chat_with(Workspace, |options| {
            for (name, value) in [
                ("DEPLOY_TOKEN", "dummy-0001"),
                ("ODD", TOKEN),
                ("DATABASE_URL", "x://a:dummy-0002@b.test"),
                ("LISTED_KEY", "dummy-0003"),
                ("NPM_TOKEN", "dummy-0004"),
                ("PLAIN", "word"),
            ] {
                set_variable(options, name, value);
            }
            options.sandbox.env = vec!["LISTED_KEY".into()];
        });
        chat.put("../.npmrc", "//a.test/:_authToken=${NPM_TOKEN}");
        chat.put(".npmrc", "//a.test/:_authToken=${DEPLOY_TOKEN}");
        let script =
            "echo $DEPLOY_TOKEN $ODD $DATABASE_URL $LISTED_KEY $NPM_TOKEN $PLAIN | tee seen";
        assert_eq!(ok(chat.bash(script).await), "[redacted] [redacted] word\n");
        assert_eq!(chat.get("seen"), b"dummy-0003 dummy-0004 word\n");
        let outside = chat
            .approved("bash", json!({"command": script, "leave_sandbox": "why"}))
            .await;
        assert_eq!(
            ok(outside),
            "[redacted] [redacted] x://a:[redacted]@b.test [redacted] [redacted] word\n"
        );
    });
}

#[tokio::test]
async fn the_secrets_of_a_project_are_redacted_and_never_replaced_by_the_marker() {
    let chat = chat_at_home(Workspace);
    let env = "\u{feff}API_KEY=\"dummy-0001\"\r\nPORT=3000\r\n";
    chat.put("server/.env.local", env);
    assert!(
        ok(chat.bash("cat server/.env.local").await)
            .contains("API_KEY=\"[redacted]\"\r\nPORT=3000")
    );
    chat.put(".env", "LATE_SECRET=dummy-0002");
    chat.put("a/b/c/d/e/.env", "DEEP_SECRET=dummy-0003");
    assert_eq!(ok(chat.bash("cat .env").await), "LATE_SECRET=[redacted]");
    assert!(!ok(chat.call("grep", json!({"pattern": "SECRET"})).await).contains("dummy"));

    chat.put("a/b/c/d/f/.env", "NAMED_SECRET=dummy-0004");
    chat.user(&format!(
        "git init -q; git remote add origin https://me:{TOKEN}@a.test/r"
    ));
    chat.tools.prepare(Workspace).await;
    let text = ok(chat.bash("cat a/b/c/d/f/.env; git remote -v").await);
    assert!(!text.to_lowercase().contains("dummy"), "{text}");

    let path = "server/.env.local";
    ok(chat.call("read", json!({"path": path})).await);
    fails(
        chat.call(
            "write",
            json!({"path": path, "content": "API_KEY=[redacted]"}),
        )
        .await,
        "would be lost",
    );
    let edit = |old: &str, new: &str| {
        chat.call(
            "edit",
            json!({"path": path, "old_string": old, "new_string": new}),
        )
    };
    fails(
        edit("PORT=3000", "PORT=3000\nCOPY=[redacted]").await,
        "only stands for",
    );
    ok(edit("3000", "4000").await);
    assert_eq!(chat.get(path), env.replace("3000", "4000").as_bytes());
}
