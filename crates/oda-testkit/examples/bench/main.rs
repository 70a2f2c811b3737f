//! Times a built `oda` against a scripted model: `bench PATH/TO/oda [PART]...`. Linux only, as it reads `/proc`.

mod checkpoints;
mod memory;
mod sandbox;
mod scale;
mod search;
mod speed;

use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use oda_testkit::Computer;

type Part = fn(&Path);

const PARTS: [(&str, Part); 13] = [
    ("app", speed::app),
    ("turns", speed::turns),
    ("extremes", speed::extremes),
    ("latency", speed::latency),
    ("joined", speed::joined),
    ("sandbox", sandbox::work),
    ("checkpoints", checkpoints::beside_git),
    ("grep", search::beside_ripgrep),
    ("open", scale::open),
    ("chats", scale::chats),
    ("idle", scale::idle),
    ("streams", scale::streams),
    ("goal", scale::goal),
];

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let names: Vec<_> = PARTS.iter().map(|(name, _)| *name).collect();
    let Some((path, chosen)) = arguments.split_first() else {
        return usage(&names);
    };
    let Ok(program) = Path::new(path).canonicalize() else {
        return usage(&names);
    };
    if chosen.iter().any(|name| !names.contains(&name.as_str())) {
        return usage(&names);
    }
    for (name, part) in PARTS {
        if chosen.is_empty() || chosen.iter().any(|given| given == name) {
            println!("## {name}");
            part(&program);
        }
    }
    ExitCode::SUCCESS
}

fn usage(names: &[&str]) -> ExitCode {
    eprintln!("usage: bench PATH/TO/oda [{}]...", names.join("|"));
    ExitCode::from(2)
}

fn with_window(program: &Path, tokens: u64) -> Computer {
    let oda = Computer::new(program);
    oda.set_window(tokens);
    oda.model.forget_requests();
    oda
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn ms_between(start: Instant, end: Instant) -> f64 {
    (end - start).as_secs_f64() * 1e3
}

/// The median of `runs`, in milliseconds.
fn timed<T>(runs: usize, mut action: impl FnMut() -> T) -> f64 {
    median((0..runs).map(|_| {
        let start = Instant::now();
        action();
        ms_between(start, Instant::now())
    }))
}

fn report(what: impl std::fmt::Display, value: f64, unit: &str) {
    println!("{:<58} {value:>9.2} {unit}", what.to_string());
}
