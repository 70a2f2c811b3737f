//! Shell completions and the manual, made from the command line's grammar.

use std::io::{self, Write};

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::cli::Cli;
use crate::exit::{Ending, Exit};

pub fn completions(shell: Shell) -> Ending {
    // The generator panics if a write fails, as it does on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "oda", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Exit::Done)
}

pub fn manual(markdown: bool) -> Ending {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let out = &mut io::stdout().lock();
    if markdown {
        reference(&root, out)?;
    } else {
        man_page(&root, out)?;
    }
    Ok(Exit::Done)
}

/// Every command below `command`, each before its own subcommands.
fn descendants(command: &Command) -> Vec<&Command> {
    let mut all = Vec::new();
    for child in command.get_subcommands() {
        all.push(child);
        all.extend(descendants(child));
    }
    all
}

fn full_name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(command.get_name())
}

/// One page for all commands, so that there is one file to install.
fn man_page(root: &Command, out: &mut impl Write) -> io::Result<()> {
    let man = Man::new(root.clone());
    man.render_title(out)?;
    man.render_name_section(out)?;
    man.render_synopsis_section(out)?;
    man.render_description_section(out)?;
    man.render_options_section(out)?;
    for command in descendants(root) {
        let man = Man::new(command.clone());
        let mut sections = Vec::new();
        man.render_synopsis_section(&mut sections)?;
        man.render_description_section(&mut sections)?;
        man.render_options_section(&mut sections)?;
        if command.get_after_help().is_some() {
            man.render_extra_section(&mut sections)?;
        }
        writeln!(out, ".SH \"{}\"", full_name(command).to_uppercase())?;
        for line in String::from_utf8_lossy(&sections).lines() {
            let line = if line.starts_with(".SH") { ".PP" } else { line };
            writeln!(out, "{line}")?;
        }
    }
    Ok(())
}

fn reference(root: &Command, out: &mut impl Write) -> io::Result<()> {
    writeln!(
        out,
        "# Commands\n\nThis page is the output of `oda man --markdown`."
    )?;
    let mut commands = vec![root];
    commands.extend(descendants(root));
    for command in commands {
        let help = command.clone().term_width(100).render_help().to_string();
        let lines: Vec<_> = help.trim_end().lines().map(str::trim_end).collect();
        writeln!(
            out,
            "\n## `{}`\n\n```text\n{}\n```",
            full_name(command),
            lines.join("\n")
        )?;
    }
    Ok(())
}
