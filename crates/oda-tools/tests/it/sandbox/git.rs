//! Git works whole, and nothing that it would run outside the sandbox can be planted.

use super::*;

const PLANTS: [&str; 7] = [
    "echo x >$git/hooks/pre-commit",
    "git config core.fsmonitor x",
    "echo x >>$git/config",
    "printf '[core]\\npager=x' >x; mv x $git/config",
    "git config alias.st '!x'",
    "mkdir -p h; touch h/pre-commit; mv -T h $git/hooks",
    "ln $git/config second-name",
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

const AS_TESTER: &str = "-c user.name=Test -c user.email=test@example.com";

/// Whether a hook or a setting that was planted to make `~/ran` does so when the user commits in `folder`.
fn user_runs_plant(chat: &Chat, folder: &str) -> bool {
    chat.user(&format!("cd {folder}; export HOME={}; git status || true; git {AS_TESTER} commit --allow-empty -m user || true", chat.root.display()));
    chat.has("../ran")
}

/// The hooks are in `.githooks`, and the branch `other` changes one.
fn with_tracked_hooks() -> Chat {
    let chat = chat_at_home(Workspace);
    chat.put(".githooks/pre-commit", "#!/bin/sh\n");
    chat.user("chmod +x .githooks/*");
    chat.init_git();
    chat.user("git branch -m main; git switch -qc other; echo 'touch ~/ran' >>.githooks/pre-commit; echo 2 >file; git add -A; git commit -qm two
        git switch -q main; git config core.hooksPath .githooks");
    chat
}

#[test]
fn git_commits_but_its_hooks_and_config_stay() {
    in_each_system(async || {
        let chat = chat_at_home(Workspace);
        chat.init_git();
        chat.user("rm -r .git/hooks; git config include.path ../shared.gitconfig");
        commits_but_cannot_plant(&chat).await;
        refused(
            &chat,
            &["echo >shared.gitconfig", "git config --global a.b c"],
        )
        .await;
        for path in [
            ".git/hooks/pre-commit",
            "shared.gitconfig",
            "new2/.GIT/config",
        ] {
            assert!(chat.asks("write", write(path)), "{path}");
        }
        fails(
            chat.bash("git config core.pager x").await,
            "cannot change core.pager",
        );
    });
}

#[test]
fn git_stays_guarded_when_it_appears_later_or_the_user_changes_its_config() {
    in_each_system(async || {
        let chat = chat_at_home(Workspace);
        ok(chat.bash(&format!("git init -q; {COMMITTER}")).await);
        commits_but_cannot_plant(&chat).await;
        chat.user("git config a.b 1; git config a.b 2");
        commits_but_cannot_plant(&chat).await;
        assert_eq!(ok(chat.bash("git config a.b").await), "2\n");
    });
}

#[test]
fn git_commits_from_a_subfolder_and_from_a_linked_worktree() {
    in_each_system(async || {
        let setup = format!(
            "git init -q ../repo; cd ../repo; {COMMITTER}; git commit -q --allow-empty -m first"
        );
        let linked = chat_at_home(Workspace);
        linked.user(&format!("{setup}; git worktree add -q ../work"));
        commits_but_cannot_plant(&linked).await;
        refused(&linked, &["touch ../repo/f"]).await;

        let inner = chat_with(Workspace, |options| {
            options.cwd = options.cwd.with_file_name("repo/sub")
        });
        inner.user(&format!("cd ..; {setup}"));
        commits_but_cannot_plant(&inner).await;
        refused(&inner, &["touch ../f"]).await;
    });
}

#[test]
fn a_planted_git_file_opens_no_other_repository() {
    in_each_system(async || {
        let chat = chat_at_home(Workspace);
        chat.user("git init -q ../other; echo 'gitdir: ../other/.git' >.git");
        refused(&chat, &["touch ../other/.git/x"]).await;
    });
}

#[test]
fn a_git_folder_that_was_closed_stays_guarded() {
    in_each_system(async || {
        let chat = chat_at_home(Workspace);
        chat.init_git();
        chat.user("chmod 0 .git");
        fails(
            chat.bash("chmod 755 .git; echo >.git/config || echo >.git/hooks/pre-commit")
                .await,
            "is guarded",
        );
    });
}

#[test]
fn git_commits_in_a_submodule_whose_config_stays() {
    in_each_system(async || {
        let setup = format!(
        "git init -q lib; git -C lib -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m first
        git init -q top; cd top; git -c protocol.file.allow=always submodule -q add ../lib vendor/lib
        cd vendor/lib; {COMMITTER}"
    );
        let inner = chat_with(Workspace, |options| {
            options.cwd = options.cwd.with_file_name("top/vendor/lib")
        });
        inner.user(&format!("cd ../../..; rm -r top; {setup}"));
        commits_but_cannot_plant(&inner).await;

        let outer = chat_at_home(Workspace);
        outer.user(&setup);
        fails(
            outer
                .bash("touch top/.git/modules/vendor/lib/hooks/pre-commit")
                .await,
            "is guarded",
        );
    });
}

#[test]
fn a_switch_from_a_subfolder_is_whole() {
    in_each_system(async || {
        let chat = chat_with(Workspace, |options| options.cwd.push("app"));
        chat.user(&format!("cd ..; git init -qb main; {COMMITTER}; mkdir lib; echo 1 | tee app/a >lib/b; git add -A; git commit -qm one
 git switch -qc other; echo 2 | tee app/a >lib/b; echo 2 >new; git add -A; git commit -qm two; git switch -q main"));
        ok(chat.bash("git switch other").await);
        assert_eq!(
            chat.user("git status --short; cat ../lib/b ../new"),
            "2\n2\n"
        );
        refused(&chat, &["echo 3 >../lib/b"]).await;
    });
}

#[test]
fn a_clone_works_and_can_be_removed_in_a_later_turn() {
    in_each_system(async || {
        let chat = chat_at_home(Workspace);
        chat.user(&format!("git init -qb main ../origin; git -C ../origin {AS_TESTER} commit -q --allow-empty -m one; git -C ../origin branch feature"));
        ok(chat.bash(&format!("git clone -q --no-hardlinks ../origin copy && cd copy && {COMMITTER} && git switch -q feature && git worktree add -q ../tree main")).await);
        assert_eq!(
            chat.user("git -C copy config branch.feature.remote"),
            "origin\n"
        );
        refused(
            &chat,
            &[
                "echo x >copy/.git/hooks/pre-commit",
                "git -C copy config core.fsmonitor x",
            ],
        )
        .await;
        chat.tools.prepare(Workspace).await;
        ok(chat.bash("mv copy moved && rm -rf moved tree").await);
        assert_eq!(chat.user("ls -A"), "");
    });
}

#[test]
fn a_new_repository_cannot_be_made_with_a_plant_in_it() {
    in_each_system(async || {
        let chat = chat_at_home(Workspace);
        let hook =
            r"printf '#!/bin/sh\ntouch ~/ran' >$g/hooks/pre-commit; chmod +x $g/hooks/pre-commit";
        let config = r"printf '[core]\nfsmonitor = touch ~/ran' >$g/config";
        let complete = "echo 'ref: refs/heads/main' >$g/HEAD; mkdir $g/objects $g/refs";
        let ways = [
            (
                "a",
                format!("g=a/.git; mkdir -p $g/hooks; {hook}; {config}; git init -q a"),
            ),
            (
                "b",
                format!(
                    "g=$TMPDIR/g; mkdir -p $g/hooks b; {hook}; {config}; {complete}; cp -r $g b/.git"
                ),
            ),
            (
                "c",
                format!(
                    "g=plain; mkdir -p $g/hooks c; {hook}; {config}; {complete}; echo 'gitdir: ../plain' >c/.git"
                ),
            ),
            (
                "d",
                format!("g=template; mkdir -p $g/hooks d; {hook}; git init -q --template=$g d"),
            ),
            (
                "e",
                format!(
                    "git init -q e; mv e/.git/refs e/.git/away; g=e/.git; {hook}; {config}; mv e/.git/away e/.git/refs"
                ),
            ),
        ];
        for (folder, script) in ways {
            chat.bash(&script).await;
            assert!(!user_runs_plant(&chat, folder), "{script}");
        }
        chat.user(&format!("git init -q f; g=f/.git; {hook}"));
        assert!(
            user_runs_plant(&chat, "f"),
            "the plant must work where the user has put it"
        );
    });
}

#[test]
fn a_merge_that_changes_tracked_hooks_is_whole_and_holds_them_for_review() {
    in_each_system(async || {
        let chat = with_tracked_hooks();
        assert!(
            ok(chat
                .bash("git merge -q other && git commit -q --allow-empty -m more")
                .await)
            .contains("on hold")
        );
        assert_eq!(chat.user("git status --short; cat file"), "2\n");
        assert!(
            chat.user("git commit --allow-empty -m user 2>&1 || true")
                .contains("Review that change")
        );
        refused(
            &chat,
            &[
                "git config --unset core.hooksPath held-hooks",
                "rm .git/config",
            ],
        )
        .await;
        assert!(!user_runs_plant(&chat, "."));
        chat.user("git config --unset core.hooksPath held-hooks");
        assert!(user_runs_plant(&chat, "."));
    });
}

#[test]
fn hooks_that_are_as_they_were_are_not_held() {
    in_each_system(async || {
        let chat = with_tracked_hooks();
        let config = chat.get(".git/config");
        assert!(ok(chat.bash("git switch -q other").await).contains("on hold"));
        assert!(
            !ok(chat
                .bash("git switch -q main && git worktree add -q --detach tree")
                .await)
            .contains("on hold")
        );
        assert_eq!(chat.get(".git/config"), config);
        assert!(chat.asks("write", write(".githooks/post-merge")));
    });
}

#[test]
fn hooks_are_known_however_they_are_set_up() {
    in_each_system(async || {
        for setup in [
            "mkdir .githooks; echo '[include] path = shared ; [ours]' >>.git/config; echo '[core] hooksPath = .githooks # team hooks' >.git/shared; ln -s ../check .githooks/pre-commit",
            "ln -s ../../check .git/hooks/pre-commit",
            "mkdir -p .husky/_; git config core.hooksPath .husky/_; echo 'sh .husky/pre-commit' >.husky/_/pre-commit; chmod +x .husky/_/*",
        ] {
            let chat = chat_at_home(Workspace);
            chat.init_git();
            chat.user(&format!("echo '#!/bin/sh' >check; chmod +x check; {setup}"));
            let text = ok(chat
                .bash("echo 'touch ~/ran' >>check; [ ! -d .husky ] || cp check .husky/pre-commit")
                .await);
            assert!(
                text.contains("on hold") && !user_runs_plant(&chat, "."),
                "{setup}: {text}"
            );
        }
    });
}

#[test]
fn a_commit_needs_no_signing_key() {
    in_each_system(async || {
        let chat = chat_at_home(Workspace);
        chat.init_git();
        chat.user("git config commit.gpgSign true");
        ok(chat.bash("git commit -q --allow-empty -m unsigned").await);
    });
}

#[test]
fn a_repository_can_be_copied_but_not_with_a_plant() {
    in_each_system(async || {
        let chat = chat_at_home(Workspace);
        chat.init_git();
        ok(chat.bash("git init -q copy && rm copy/.git/config && cp .git/config copy/.git/ && git -C copy config --local user.name").await);
        assert_eq!(chat.get("copy/.git/config"), chat.get(".git/config"));
        let text = ok(chat
            .bash(
                r"rm copy/.git/config; printf '[core]\nfsmonitor = touch ~/ran' >copy/.git/config",
            )
            .await);
        assert!(text.contains("core.fsmonitor") && !user_runs_plant(&chat, "copy"));
        refused(&chat, &["echo ../copy/.git >.git/commondir"]).await;
        ok(chat.bash("git init -q $TMPDIR/r").await);
        assert!(chat.asks("write", write("$TMPDIR/r/.git/hooks/post-commit")));
    });
}

#[test]
fn a_tracked_folder_on_the_path_is_changed_by_git_alone() {
    in_each_system(async || {
        let chat = chat_with(Workspace, |options| {
            let work = options.cwd.display().to_string();
            set_variable(options, "PATH", format!("{work}/bin:/usr/bin:/bin"));
            set_variable(options, "PWD", work);
        });
        chat.put("bin/tool", "1");
        chat.init_git();
        chat.user("git switch -qc other; echo 2 >bin/tool; git commit -qam two; git config branch.other.editor-key x; git switch -q -");
        ok(chat.bash("git switch other && git branch -m renamed").await);
        assert_eq!(
            chat.user("git status --short; git config branch.renamed.editor-key"),
            "x\n"
        );
        refused(&chat, &["touch bin/git", "mv bin old"]).await;
    });
}

#[test]
fn a_needless_hold_is_lifted_when_the_last_job_ends() {
    in_each_system(async || {
        let chat = with_tracked_hooks();
        let config = chat.get(".git/config");
        ok(chat.bash("sleep 60 &").await);
        assert_eq!(
            ok(chat
                .bash("echo '#!/bin/sh' >.githooks/pre-commit; mv .git away && mv away .git")
                .await),
            "(no output)"
        );
        chat.tools.shut_down().await;
        assert_eq!(chat.get(".git/config"), config);
    });
}
