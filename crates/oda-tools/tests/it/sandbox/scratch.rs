//! `/tmp` and package caches can be written, in private.

use super::*;

#[test]
fn changes_to_tmp_never_reach_the_user_and_file_tools_see_them() {
    in_each_system(async || {
        let chat = chat_at_home(Workspace);
        let theirs = tempfile::tempdir_in("/tmp").unwrap();
        let folder = theirs.path().display().to_string();
        chat.user(&format!("echo theirs >{folder}/report"));
        assert_eq!(
            ok(chat.bash(&format!("cat {folder}/report")).await),
            "theirs\n"
        );
        let change =
            format!("cd {folder} && echo ours >new && ln -s new link && echo more >>report");
        if has_namespaces() {
            ok(chat.bash(&change).await);
            assert_eq!(
                ok(chat
                    .call("read", json!({"path": format!("{folder}/link")}))
                    .await),
                "1\tours\n"
            );
            assert_eq!(
                ok(chat
                    .call("grep", json!({"pattern": "more", "path": folder}))
                    .await),
                format!("{folder}/report:2:more\n")
            );
            assert!(
                ok(chat
                    .call("write", write(&format!("{folder}/deep/note")))
                    .await)
                .contains("the user does not")
            );
            chat.tools.close_unused_sandboxes();
            assert_eq!(
                ok(chat
                    .bash(&format!("cat {folder}/new {folder}/deep/note"))
                    .await),
                "ours\nx"
            );
        } else {
            fails(chat.bash(&change).await, "$TMPDIR");
            assert!(chat.asks("write", write(&format!("{folder}/note"))));
        }
        assert_eq!(
            chat.user(&format!("cd {folder}; ls; cat report")),
            "report\ntheirs\n"
        );
    });
}

#[test]
fn caches_last_from_chat_to_chat_and_are_not_the_users_own() {
    in_each_system(async || {
        let first = chat_at_home(Workspace);
        first.user("mkdir -p ../.cargo/registry; echo theirs >../.cargo/config.toml");
        let cargo = "${CARGO_HOME:-$HOME/.cargo}";
        ok(first.bash(&format!("mkdir -p {cargo}/registry $npm_config_cache && echo ours | tee {cargo}/registry/a >$npm_config_cache/b")).await);
        first.tools.shut_down().await;
        let same_user = |options: &mut Options| {
            options.data_dir = first.data.clone();
            set_variable(options, "HOME", &first.root);
        };
        let read_only = chat_with(ReadOnly, same_user);
        ok(read_only
            .bash(&format!(
                "mkdir -p {cargo}/registry && echo spoilt >{cargo}/registry/a"
            ))
            .await);
        let later = chat_with(Workspace, same_user);
        assert_eq!(
            ok(later
                .bash(&format!(
                    "cat {cargo}/config.toml {cargo}/registry/a $npm_config_cache/b"
                ))
                .await),
            "theirs\nours\nours\n"
        );
        assert_eq!(
            first.user("ls ../.cargo/registry; ls -A .. | grep npm || true"),
            ""
        );
    });
}

#[test]
fn a_chat_cannot_read_anothers_temporary_files() {
    in_each_system(async || {
        let first = chat_at_home(Workspace);
        let path = ok(first
            .bash("echo private >$TMPDIR/note; echo $TMPDIR/note")
            .await);
        let second = chat_at_home(Workspace);
        refused(&second, &[&format!("cat {path}")]).await;
        fails(
            second.call("read", json!({"path": path.trim()})).await,
            "private to Oda",
        );
    });
}

#[test]
fn what_the_user_puts_in_tmp_later_is_seen() {
    in_each_system(async || {
        let chat = chat_at_home(Workspace);
        chat.init_git();
        let late = tempfile::NamedTempFile::new_in("/tmp")
            .unwrap()
            .into_temp_path();
        std::fs::remove_file(&late).unwrap();
        let cat = format!("cat {}", late.display());
        refused(&chat, &[&cat]).await;
        std::fs::write(&late, "late").unwrap();
        assert_eq!(ok(chat.bash(&cat).await), "late");
    });
}
