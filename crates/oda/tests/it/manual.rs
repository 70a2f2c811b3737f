//! Completions, the man page and the command reference.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::computer;

#[test]
fn the_command_reference_is_current() {
    let (made, _) = computer().oda(&["man", "--markdown"], 0);
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/commands.md");
    if std::env::var_os("UPDATE").is_some() {
        fs::write(&path, &made).expect("a writable page");
    }
    let is_current = fs::read_to_string(path).is_ok_and(|saved| saved == made);
    assert!(
        is_current,
        "docs/commands.md is stale; run UPDATE=1 cargo test --test it reference"
    );
}

#[test]
fn bash_completes_a_subcommand() {
    let (script, _) = computer().oda(&["completions", "bash"], 0);
    let script = script
        + "\nCOMP_WORDS=(oda sessions sal); COMP_CWORD=2; _oda oda sal sessions; echo $COMPREPLY";
    let output = Command::new("bash")
        .args(["-c", &script])
        .output()
        .expect("bash");
    assert_eq!(String::from_utf8_lossy(&output.stdout), "salvage\n");
}

#[test]
fn the_man_page_covers_nested_commands_and_exit_codes() {
    let (page, _) = computer().oda(&["man"], 0);
    assert!(
        [
            ".TH oda 1",
            ".SH \"ODA SESSIONS BRANCH\"",
            r"\-\-seq",
            "Exit codes"
        ]
        .iter()
        .all(|part| page.contains(part))
    );
}

#[test]
fn a_closed_pipe_ends_them_quietly() {
    for arguments in [&["man"][..], &["completions", "zsh"]] {
        let (_, writer) = std::io::pipe().expect("a pipe");
        let output = computer()
            .command(arguments)
            .stdout(writer)
            .output()
            .expect("oda starts");
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    }
}
