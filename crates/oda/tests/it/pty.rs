//! A program in a real pseudo-terminal, with an emulator that keeps its screen and scrollback.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use oda_testkit::{Computer, RunningOda};
use pty_process::Size;
use pty_process::blocking::Pty;

/// Esc as the kitty protocol sends it, which cannot merge with the next key.
pub const ESC: &str = "\x1b[27u";
pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";

pub fn control(letter: char) -> String {
    char::from(letter as u8 & 0x1f).to_string()
}

pub struct Terminal {
    pub process: RunningOda,
    pty: Arc<Pty>,
    /// The emulator, and every byte that it was given.
    seen: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
}

impl Terminal {
    /// `oda chat`, once it takes keys.
    #[track_caller]
    pub fn chat(computer: &Computer, arguments: &[&str]) -> Self {
        let terminal = Self::start(computer.command(&["chat"]).args(arguments));
        terminal.shows(concat!("Oda ", env!("CARGO_PKG_VERSION")));
        terminal
    }

    pub fn start(command: &Command) -> Self {
        let (pty, pts) = pty_process::blocking::open().expect("a pseudo-terminal");
        pty.resize(Size::new(24, 80)).expect("a size");
        let spawned = pty_process::blocking::Command::new(command.get_program())
            .args(command.get_args())
            .env_clear()
            .envs(
                command
                    .get_envs()
                    .filter_map(|(name, value)| Some((name, value?))),
            )
            .current_dir(command.get_current_dir().expect("a folder"))
            .spawn(pts);
        let (pty, seen) = (
            Arc::new(pty),
            Arc::new(Mutex::new((emulator(24, 80), Vec::new()))),
        );
        let (source, sink) = (pty.clone(), seen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = (&*source).read(&mut buffer) {
                let (parser, bytes) = &mut *sink.lock().expect("no panic");
                parser.process(&buffer[..length]);
                bytes.extend(&buffer[..length]);
            }
        });
        Self {
            process: RunningOda(spawned.expect("it starts")),
            pty,
            seen,
        }
    }

    pub fn press(&self, keys: &str) {
        (&*self.pty)
            .write_all(keys.as_bytes())
            .expect("an open terminal");
    }

    pub fn enter(&self, text: &str) {
        self.press(&format!("{text}\r"));
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        let size = |number: u16| number.try_into().expect("not zero");
        self.seen
            .lock()
            .expect("no panic")
            .0
            .set_size(size(rows), size(columns));
        self.pty.resize(Size::new(rows, columns)).expect("a size");
    }

    pub fn bytes(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().expect("no panic").1).into_owned()
    }

    /// The scrollback and the screen.
    pub fn text(&self) -> String {
        let parser = &mut self.seen.lock().expect("no panic").0;
        let (screen, mut rows) = (parser.screen_mut(), Vec::new());
        for back in (1..=screen.scrollback_len()).rev() {
            screen.set_scrollback(back);
            rows.extend(screen.rows(0, u16::MAX).next());
        }
        screen.set_scrollback(0);
        rows.extend(screen.rows(0, u16::MAX));
        rows.join("\n")
    }

    #[track_caller]
    pub fn until(&self, what: &str, condition: impl Fn(&str) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(30);
        while !condition(&self.text()) {
            assert!(
                Instant::now() < deadline,
                "waited in vain for {what:?}:\n{}",
                self.text()
            );
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    #[track_caller]
    pub fn shows(&self, text: &str) {
        self.until(text, |shown| shown.contains(text));
    }

    /// On a slow machine, the time that the call took ends its heading.
    #[track_caller]
    pub fn shows_call(&self, heading: &str, below: &str) {
        self.until(below, |shown| {
            let mut rests = shown
                .split(heading)
                .skip(1)
                .filter_map(|rest| rest.split_once('\n'));
            rests.any(|(_, rest)| rest.starts_with(below))
        });
    }

    #[track_caller]
    pub fn shows_once(&self, text: &str) {
        self.until(text, |shown| shown.matches(text).count() == 1);
    }

    #[track_caller]
    pub fn hides(&self, text: &str) {
        self.until(text, |shown| !shown.contains(text));
    }

    /// Waits until the cursor, pasting and line editing are as a shell needs them.
    #[track_caller]
    pub fn is_restored(&self) {
        self.until("the modes", |_| {
            let parser = &self.seen.lock().expect("no panic").0;
            !parser.screen().hide_cursor() && !parser.screen().bracketed_paste()
        });
        let device = std::os::fd::AsFd::as_fd(&*self.pty)
            .try_clone_to_owned()
            .expect("a descriptor");
        let modes = Command::new("stty")
            .arg("-a")
            .stdin(device)
            .output()
            .expect("stty")
            .stdout;
        assert!(String::from_utf8_lossy(&modes).contains(" icanon"));
    }
}

fn emulator(rows: u16, columns: u16) -> vt100::Parser {
    vt100::Parser::new(
        rows.try_into().expect("not zero"),
        columns.try_into().expect("not zero"),
        10_000,
    )
}
