//! Oda in a window of its own: the same host, server and page as `oda web`, and no rule about chats.

#[cfg(not(target_os = "linux"))]
compile_error!("The desktop app needs Linux. Elsewhere, use `oda web`.");

mod dialogs;
mod downloads;
mod engine;
mod files;
mod install;
mod keys;
mod links;
mod message;
mod notifier;
mod page;
mod window;

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use gtk::gdk_pixbuf::Pixbuf;
use gtk::glib;

/// Names the program, its desktop entry and its icon alike, which is how a desktop ties them to the window.
const NAME: &str = "oda-desktop";
const ICON: &[u8] = include_bytes!("../../../web/public/icon.svg");

/// An error whose text is written for the user.
type Failure = Box<dyn Error>;

/// Oda in a window of its own.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The folder for new chats [default: the current one; from a launcher, that of the latest chat]
    folder: Option<PathBuf>,
    /// Add Oda to the desktop's list of apps, and end
    #[arg(long, exclusive = true)]
    install: bool,
    /// Take Oda off that list, and end
    #[arg(long, exclusive = true)]
    uninstall: bool,
}

fn main() -> ExitCode {
    oda_host::init();
    let Err(failure) = run(Arguments::parse()) else {
        return ExitCode::SUCCESS;
    };
    let text = oda_host::strip_controls(&failure.to_string());
    let _ = writeln!(io::stderr(), "{NAME}: {text}");
    // Started from a launcher, Oda has no terminal, so a dialog shows the error too.
    if gtk::is_initialized() {
        dialogs::cannot_start(&text);
    }
    ExitCode::FAILURE
}

fn run(arguments: Arguments) -> Result<(), Failure> {
    if arguments.install {
        let entry = install::install(&glib::user_data_dir(), &std::env::current_exe()?)?;
        writeln!(
            io::stdout(),
            "Oda is in your list of apps: {}",
            entry.display()
        )?;
        return Ok(());
    }
    if arguments.uninstall {
        return install::uninstall(&glib::user_data_dir());
    }
    glib::set_prgname(Some(NAME));
    gtk::init()
        .map_err(|_| "there is no display to open a window on; use `oda web` or `oda run`")?;
    if let Ok(icon) = Pixbuf::from_read(ICON) {
        gtk::Window::set_default_icon(&icon);
    }
    window::run(engine::Engine::open(arguments.folder)?)
}
