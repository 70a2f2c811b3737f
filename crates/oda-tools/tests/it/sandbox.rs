//! What `workspace` and `read-only` allow. Every target is a file or a socket that the test has made.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use oda_core::Permissions::{ReadOnly, Workspace};
use oda_core::Preflight;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::chat::*;

async fn refused(chat: &Chat, commands: &[&str]) {
    for command in commands {
        let result = chat.bash(command).await;
        assert!(
            result
                .exit_code
                .is_some_and(|code| code != 0 && code != 127),
            "{command}: {result:?}"
        );
    }
}

fn write(path: &str) -> serde_json::Value {
    json!({"path": path, "content": "x"})
}

#[test]
fn this_machine_has_a_sandbox() {
    assert!(oda_tools::sandbox_status().unwrap().contains("Landlock"));
}

#[tokio::test]
async fn writes_stay_in_the_folder_and_the_private_tmpdir() {
    let chat = Chat::new(Workspace);
    chat.user("mkdir ../outside; echo old >../outside/f; mkfifo ../outside/pipe; ln -s ../outside out; ln -s ../outside/new dangling");
    ok(chat
        .bash("mkdir a; touch a/x $TMPDIR/y /dev/shm/z; mv a/x .; cat out/f >/dev/null")
        .await);
    fails(
        chat.bash("touch out/new").await,
        "The sandbox may be the cause",
    );
    refused(
        &chat,
        &[
            "echo >>out/f",
            "rm out/f",
            "chmod 777 out/f",
            "ln out/f hard",
            "echo >dangling",
            "exec 3<>out/pipe",
        ],
    )
    .await;
    assert!(
        [
            "out/new",
            "dangling",
            "a/../../outside/new",
            "missing/../out/new"
        ]
        .iter()
        .all(|path| chat.asks("write", write(path)))
    );
    ok(chat.call("write", write("$TMPDIR/note")).await);
    assert_eq!(ok(chat.bash("cat $TMPDIR/note").await), "x");
    assert_eq!(chat.user("ls out/; cat out/f"), "f\npipe\nold\n");
}

#[tokio::test]
async fn a_link_swapped_in_after_planning_is_not_followed() {
    let chat = Chat::new(Workspace);
    chat.put("folder/config.toml", "mine");
    chat.put("../data/config.toml", "private");
    let planned = [
        chat.preflight("write", &write("folder/new"), false),
        chat.preflight("read", &json!({"path": "folder/config.toml"}), false),
    ];
    chat.user("rm -r folder; ln -s ../data folder");
    for planned in planned {
        fails(
            chat.finish(planned, CancellationToken::new()).await,
            "cannot",
        );
    }
    assert!(!chat.has("../data/new"));
}

#[tokio::test]
async fn going_beyond_the_sandbox_asks_and_runs_once_approved() {
    let chat = Chat::new(Workspace);
    let leave = json!({"command": "touch ../by-command", "leave_sandbox": "to install it"});
    let Preflight::Ask(approval) = chat.preflight("bash", &leave, false).0 else {
        panic!("it did not ask")
    };
    assert_eq!(
        (approval.action(), approval.reason()),
        ("touch ../by-command", "to install it")
    );
    ok(chat
        .finish(
            chat.preflight("bash", &leave, true),
            CancellationToken::new(),
        )
        .await);
    ok(chat
        .finish(
            chat.preflight("write", &write("../by-write"), true),
            CancellationToken::new(),
        )
        .await);
    assert!(chat.has("../by-command") && chat.has("../by-write"));
    refused(&chat, &["touch ../again"]).await;
}

#[tokio::test]
async fn without_a_sandbox_every_command_asks() {
    let chat = Chat::with(Workspace, |options| {
        options.cwd = options.data_dir.join("inside")
    });
    assert!(chat.asks("bash", json!({"command": "true"})));
    assert!(
        chat.tools.prepare(Workspace).await.notices[0]
            .message
            .contains("Every command asks")
    );
}

#[tokio::test]
async fn read_only_writes_nothing_but_its_tmpdir() {
    let chat = Chat::new(ReadOnly);
    chat.put("f", "text");
    assert_eq!(ok(chat.bash("cp f $TMPDIR/f; cat $TMPDIR/f").await), "text");
    fails(chat.bash("touch new").await, "this chat is read-only");
    assert!(chat.asks(
        "edit",
        json!({"path": "f", "old_string": "text", "new_string": "x"})
    ));
}

#[tokio::test]
async fn odas_data_is_out_of_reach_even_inside_the_folder() {
    let chat = Chat::with(Workspace, |options| {
        options.data_dir = options.cwd.join("share/oda")
    });
    chat.put("share/oda/token", "private-token");
    chat.put("share/oda/files/abc", "attached");
    chat.put("dotfiles/oda.toml", "private-config");
    chat.user("ln -s $PWD/dotfiles/oda.toml share/oda/config.toml; ln -s share/oda/token link");
    let changes = [
        "touch share/oda/new",
        "mv share moved",
        "mv share/oda moved",
        "touch $ODA_FILES/abc",
        "mv dotfiles moved",
    ];
    refused(&chat, &changes).await;
    refused(
        &chat,
        &["cat link", "grep -r private- .", "umount share/oda"],
    )
    .await;
    for path in [
        "share/oda/token",
        "link",
        "dotfiles/oda.toml",
        "$ODA_FILES/../token",
        "/proc/self/environ",
    ] {
        fails(
            chat.call("read", json!({"path": path})).await,
            "private to Oda",
        );
        fails(
            chat.finish(
                chat.preflight("write", &write(path), true),
                CancellationToken::new(),
            )
            .await,
            "private to Oda",
        );
    }
    assert_eq!(
        ok(chat.call("grep", json!({"pattern": "private-"})).await),
        "No matches.\n"
    );
    assert_eq!(
        ok(chat
            .bash("cat $ODA_FILES/abc; touch share/x; ln share/x y")
            .await),
        "attached"
    );
    assert_eq!(
        ok(chat.call("read", json!({"path": "${ODA_FILES}/abc"})).await),
        "1\tattached\n"
    );
    assert_eq!(chat.get("dotfiles/oda.toml"), b"private-config");
}

#[tokio::test]
async fn commands_have_no_disks_no_rights_and_no_view_of_other_processes() {
    let chat = Chat::new(Workspace);
    assert_eq!(ok(chat.bash("find /dev -type b").await), "(no output)");
    let rights = ok(chat
        .bash("grep -E '^(CapEff|NoNewPrivs)' /proc/self/status")
        .await);
    assert!(
        ["0000000000000000", "000000000000000b"]
            .iter()
            .any(|set| rights == format!("CapEff:\t{set}\nNoNewPrivs:\t1\n")),
        "{rights}"
    );
    assert_eq!(
        ok(chat.bash("cat /proc/[0-9]*/comm; true").await).replace("cat\n", ""),
        "command-supervi\ncommand-supervi\nbash\n"
    );
    refused(
        &chat,
        &["cat /proc/1/environ", "test -w /proc/sys/kernel/hostname"],
    )
    .await;
}

#[tokio::test]
async fn only_the_chats_own_servers_can_be_reached() {
    let chat = Chat::new(Workspace);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let connect = format!("exec 3<>/dev/tcp/127.0.0.1/{port}");
    fails(chat.bash(&connect).await, "it has no network");
    let _sockets = ["../outside.sock", "inside.sock"]
        .map(|name| UnixListener::bind(chat.work.join(name)).unwrap());
    let unix = |path: &str| {
        format!("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{path}\")'")
    };
    fails(chat.bash(&unix("../outside.sock")).await, "PermissionError");
    fails(chat.bash(&unix("inside.sock")).await, "PermissionError");

    let serve = format!(
        "import socket, time; s = socket.create_server((\"127.0.0.1\", {port})); open(\"up\", \"w\"); time.sleep(60)"
    );
    ok(chat
        .call(
            "bash",
            json!({"command": format!("python3 -c '{serve}'"), "background": true}),
        )
        .await);
    until(|| chat.has("up")).await;
    ok(chat.bash(&connect).await);
    if !oda_tools::sandbox_status()
        .unwrap()
        .contains("without Unix sockets")
    {
        let own = "import socket as s; a = s.socket(s.AF_UNIX); a.bind(\"own\"); a.listen(); s.socket(s.AF_UNIX).connect(\"own\")";
        ok(chat.bash(&format!("python3 -c '{own}'")).await);
    }
}

#[tokio::test]
async fn the_config_can_allow_the_network_and_more_folders() {
    let chat = Chat::with(Workspace, |options| {
        options.sandbox.network = true;
        options.sandbox.writable = vec!["../cache".into(), "../missing".into()];
    });
    chat.user("mkdir ../cache");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    ok(chat
        .bash(&format!(
            "exec 3<>/dev/tcp/127.0.0.1/{} && touch ../cache/a",
            listener.local_addr().unwrap().port()
        ))
        .await);
    ok(chat.call("write", write("../cache/b")).await);
    refused(&chat, &["touch ../other"]).await;
}

const PLANTS: [&str; 6] = [
    "echo x >$git/hooks/pre-commit",
    "git config core.fsmonitor x",
    "echo x >>$git/config",
    "touch x; mv x $git/config",
    "mv $git/hooks $git/old",
    "mv $git $git.old",
];

async fn commits_but_cannot_plant(chat: &Chat) {
    ok(chat
        .bash("echo $RANDOM >>new; git add new && git commit -qm second && git gc -q")
        .await);
    for plant in PLANTS {
        refused(
            chat,
            &[&format!(
                "git=$(git rev-parse --path-format=absolute --git-common-dir); {plant}"
            )],
        )
        .await;
    }
}

#[tokio::test]
async fn git_commits_but_its_hooks_and_config_stay() {
    let chat = Chat::new(Workspace);
    chat.put("check.sh", "true");
    chat.init_git();
    chat.user(
        "rm -r .git/hooks; git init -q deep/nested; git config include.path ../shared.gitconfig",
    );
    chat.user(
        "git -C deep/nested config core.hooksPath husky; ln -s ../../../../check.sh deep/nested/.git/hooks/pre-push",
    );
    commits_but_cannot_plant(&chat).await;
    let more = [
        "echo >shared.gitconfig",
        "touch deep/nested/husky/pre-commit",
        "echo >check.sh",
        "mv deep other",
        "echo >deep/nested/.git/config",
    ];
    refused(&chat, &more).await;
    assert!(
        [
            ".git/hooks/pre-commit",
            "shared.gitconfig",
            "deep/nested/husky/x",
            "new2/.GIT/config"
        ]
        .iter()
        .all(|path| chat.asks("write", write(path)))
    );
    assert!(
        ok(chat.bash("echo ../elsewhere >.git/commondir").await).contains("was removed")
            && !chat.has(".git/commondir")
    );
}

#[tokio::test]
async fn git_stays_guarded_when_it_appears_later_or_the_user_changes_its_config() {
    let chat = Chat::new(Workspace);
    ok(chat.bash(&format!("git init -q; {COMMITTER}")).await);
    commits_but_cannot_plant(&chat).await;
    chat.user("git config a.b 1; git config a.b 2");
    commits_but_cannot_plant(&chat).await;
    assert_eq!(ok(chat.bash("git config a.b").await), "2\n");
}

#[tokio::test]
async fn git_commits_from_a_subfolder_and_from_a_linked_worktree() {
    let setup = format!(
        "git init -q ../repo; cd ../repo; {COMMITTER}; git commit -q --allow-empty -m first"
    );
    let linked = Chat::new(Workspace);
    linked.user(&format!("{setup}; git worktree add -q ../work"));
    commits_but_cannot_plant(&linked).await;
    refused(
        &linked,
        &[
            "echo >.git",
            "echo >../repo/.git/worktrees/work/commondir",
            "touch ../repo/f",
        ],
    )
    .await;

    let inner = Chat::with(Workspace, |options| {
        options.cwd = options.cwd.with_file_name("repo/sub")
    });
    inner.user(&format!("cd ..; {setup}"));
    commits_but_cannot_plant(&inner).await;
    refused(&inner, &["touch ../f"]).await;
}

#[tokio::test]
async fn a_planted_git_file_opens_no_other_repository() {
    let chat = Chat::new(Workspace);
    chat.user("git init -q ../other; echo 'gitdir: ../other/.git' >.git");
    refused(&chat, &["touch ../other/.git/x"]).await;
}

#[tokio::test]
async fn what_oda_runs_unconfined_cannot_be_replaced() {
    let program = std::env::current_exe().unwrap();
    let chat = Chat::with(Workspace, |options| {
        options.sandbox.writable = vec![program.parent().unwrap().into()];
        let server = oda_tools::McpConfig {
            command: Some("node".into()),
            args: vec!["./tools/server.js".into()],
            ..Default::default()
        };
        options.mcp.insert("local".into(), server);
    });
    chat.put("tools/server.js", "");
    refused(
        &chat,
        &[
            "echo >tools/server.js",
            "mv tools other",
            &format!("touch {}", program.display()),
        ],
    )
    .await;
    assert!(chat.asks("write", write("tools/server.js")));
}

#[tokio::test]
async fn an_approval_holds_only_for_the_file_that_was_shown() {
    let chat = Chat::new(Workspace);
    chat.user("ln -s ../harmless link");
    assert!(chat.asks("write", write("link")));
    chat.user("ln -sf ../precious link");
    fails(
        chat.finish(
            chat.preflight("write", &write("link"), true),
            CancellationToken::new(),
        )
        .await,
        "another file",
    );
}

#[tokio::test]
async fn a_folder_that_the_user_made_anew_can_be_written() {
    let chat = Chat::new(Workspace);
    ok(chat.bash("touch old").await);
    std::fs::remove_dir_all(&chat.work).unwrap();
    fails(chat.bash("true").await, "no longer exists");
    chat.put("fresh", "");
    assert_eq!(
        ok(chat.bash("touch new $TMPDIR/x; ls").await),
        "fresh\nnew\n"
    );
}

#[tokio::test]
async fn a_git_folder_that_was_closed_stays_guarded() {
    let chat = Chat::new(Workspace);
    chat.init_git();
    chat.user("chmod 0 .git");
    fails(
        chat.bash("chmod 755 .git; echo >.git/config || echo >.git/hooks/pre-commit")
            .await,
        "Read-only",
    );
}

#[tokio::test]
async fn in_the_home_folder_dotfiles_and_the_search_path_stay() {
    let Some(home) = std::env::var_os("SCRATCH_HOME").map(std::path::PathBuf::from) else {
        let folder = tempfile::tempdir().unwrap();
        let path = format!("{}/bin:/usr/bin:/bin", folder.path().display());
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again
            .arg("in_the_home_folder")
            .env("SCRATCH_HOME", folder.path())
            .env("HOME", folder.path())
            .env("PATH", path);
        let output = again.env_remove("XDG_CONFIG_HOME").output().unwrap();
        assert!(
            folder.path().join("notes").exists() && output.status.success(),
            "{output:?}"
        );
        return;
    };
    let chat = Chat::with(Workspace, |options| {
        (options.data_dir, options.cwd) = (home.join(".local/share/oda"), home)
    });
    chat.user("mkdir bin; touch .bashrc; echo private >.local/share/oda/token");
    let plants = [
        "echo >.bashrc",
        "touch bin/npx",
        "mv bin old",
        "git config --global a.b c",
        "mv .local old",
    ];
    refused(&chat, &plants).await;
    refused(&chat, &["cat .local/share/oda/token"]).await;
    assert!(chat.asks("write", write(".bashrc")));
    ok(chat.bash("touch notes").await);
}

#[tokio::test]
async fn git_commits_in_a_submodule_whose_config_stays() {
    let setup = format!(
        "git init -q lib; git -C lib -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m first
        git init -q top; cd top; git -c protocol.file.allow=always submodule -q add ../lib vendor/lib
        cd vendor/lib; {COMMITTER}"
    );
    let inner = Chat::with(Workspace, |options| {
        options.cwd = options.cwd.with_file_name("top/vendor/lib")
    });
    inner.user(&format!("cd ../../..; rm -r top; {setup}"));
    commits_but_cannot_plant(&inner).await;

    let outer = Chat::new(Workspace);
    outer.user(&setup);
    fails(
        outer
            .bash("touch top/.git/modules/vendor/lib/hooks/pre-commit")
            .await,
        "Read-only",
    );
}

#[tokio::test]
async fn the_config_can_allow_one_unix_socket() {
    let chat = Chat::with(Workspace, |options| {
        options.sandbox.writable = vec!["../allowed.sock".into()]
    });
    let _socket = UnixListener::bind(chat.root.join("allowed.sock")).unwrap();
    let result =
        chat.bash("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"../allowed.sock\")'").await;
    let has_sockets = !oda_tools::sandbox_status()
        .unwrap()
        .contains("without Unix sockets");
    assert_eq!(result.exit_code == Some(0), has_sockets, "{result:?}");
}

#[tokio::test]
async fn hooks_are_guarded_however_the_config_is_typed() {
    let chat = Chat::new(Workspace);
    chat.init_git();
    chat.user("echo '[include] path = shared ; [ours]' >>.git/config");
    chat.put(".git/shared", "[core] hooksPath = .githooks # team hooks\n");
    refused(
        &chat,
        &[
            "mkdir -p .githooks; touch .githooks/pre-commit",
            "echo >.git/shared",
        ],
    )
    .await;
    assert_eq!(chat.user("ls -A"), ".git\n.githooks\n");
}

#[tokio::test]
async fn a_setting_that_git_could_not_save_is_told_despite_exit_code_0() {
    let chat = Chat::new(Workspace);
    chat.init_git();
    chat.user("git remote add origin ../up; git update-ref refs/remotes/origin/feat HEAD");
    assert!(
        chat.bash("git switch feat")
            .await
            .text
            .contains("was not saved")
    );
}

#[tokio::test]
async fn a_change_to_a_linked_config_ends_only_what_could_now_read_it() {
    let chat = Chat::new(Workspace);
    chat.user("echo private >../dot.toml; ln -s ../dot.toml ../data/config.toml");
    let outside = json!({"command": "sleep 60", "background": true, "leave_sandbox": "to serve"});
    ok(chat
        .finish(
            chat.preflight("bash", &outside, true),
            CancellationToken::new(),
        )
        .await);
    ok(chat
        .bash("echo kept >$TMPDIR/f; sleep 60 & until grep -qx sleep /proc/$!/comm; do :; done")
        .await);
    let running = || {
        chat.jobs
            .lock()
            .unwrap()
            .iter()
            .map(|job| job.ended.is_none())
            .collect::<Vec<_>>()
    };

    chat.user("echo more >>../dot.toml");
    assert_eq!(
        ok(chat
            .bash("cat $TMPDIR/f; grep -lx sleep /proc/[0-9]*/comm | wc -l")
            .await),
        "kept\n1\n"
    );
    chat.user("sed -i s/more/other/ ../dot.toml");
    refused(&chat, &["grep private ../dot.toml"]).await;
    until(|| !running()[1]).await;
    assert_eq!(ok(chat.bash("cat $TMPDIR/f").await), "kept\n");
    assert_eq!(running(), [true, false]);
}

#[tokio::test]
async fn a_writable_file_stays_writable_after_an_edit_and_jobs_go_on() {
    let chat = Chat::with(Workspace, |options| {
        options.sandbox.writable = vec!["../notes".into()]
    });
    chat.put("../notes", "a\n");
    let edit = async |old: &str, new: &str| {
        ok(chat
            .call(
                "edit",
                json!({"path": "../notes", "old_string": old, "new_string": new}),
            )
            .await)
    };
    ok(chat.bash("echo b >>../notes; echo kept >$TMPDIR/f").await);
    edit("a", "A").await;
    ok(chat
        .bash("echo c >>../notes; (until [ -e go ]; do sleep 0.01; done; cat $TMPDIR/f) &")
        .await);
    edit("b", "B").await;
    ok(chat.bash("echo d >>../notes && touch go").await);
    assert!(
        ok(chat
            .call("jobs", json!({"action": "read", "id": 1, "wait": 60}))
            .await)
        .starts_with("kept\n")
    );
    assert_eq!(chat.get("../notes"), b"A\nB\nc\nd\n");
}

#[test]
fn a_scope_is_short_and_names_one_exact_command() {
    let (chat, long) = (Chat::new(Workspace), "x".repeat(500));
    let scope = |command: &str| match chat
        .preflight(
            "bash",
            &json!({"command": command, "leave_sandbox": "why"}),
            false,
        )
        .0
    {
        Preflight::Ask(approval) => approval.grants()[0].to_string(),
        plan => panic!("{plan:?}"),
    };
    assert_eq!(
        scope("cd web\nnpm ci"),
        "running `cd web⏎npm ci` outside the sandbox"
    );
    let scopes = [
        "a b",
        "a  b",
        "a\tb",
        "a\nb",
        "a⏎b",
        &long,
        &format!("{long}y"),
    ]
    .map(scope);
    assert!(scopes.iter().all(|scope| scope.len() < 110));
    assert_eq!(std::collections::BTreeSet::from(scopes).len(), 7);
}
