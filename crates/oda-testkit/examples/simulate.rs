//! Runs the simulation over a range of seeds, such as `0..1000000`, or replays one seed and prints every move.

use std::process::ExitCode;

use oda_testkit::simulation;

fn main() -> ExitCode {
    let argument = std::env::args().nth(1).unwrap_or_default();
    let numbers: Result<Vec<u64>, _> = argument.split("..").map(str::parse).collect();
    match numbers.as_deref() {
        Ok(&[seed]) => simulation::run(seed, true, &mut simulation::Coverage::new()),
        Ok(&[from, to]) => match simulation::run_all(from..to) {
            Ok(coverage) => println!(
                "{} seeds passed, and reached: {coverage:#?}",
                to.saturating_sub(from)
            ),
            Err(seed) => {
                eprintln!("seed {seed} failed; give it alone to see every move");
                return ExitCode::FAILURE;
            }
        },
        _ => {
            eprintln!("give a seed, or a range such as 0..100000");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}
