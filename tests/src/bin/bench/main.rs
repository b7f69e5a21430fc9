//! The benchmarks. Each row runs its ways side by side, repeats, and prints figures with their spread.
#![allow(clippy::panic, clippy::unwrap_used, reason = "a benchmark fails as a test does")]

mod admission;
mod reviews;
mod samples;

use clap::Parser;
use clap::builder::PossibleValuesParser;

/// A name, and a function that takes the number of repeats.
type Row = (&'static str, fn(usize));

const ROWS: &[Row] = &[("admission", admission::run), ("reviews", reviews::run)];

/// Measures the binaries in `TESTJOBS_BIN_DIR`. Run it through `make bench`.
#[derive(Parser)]
struct Args {
    /// The rows to measure [default: all]
    #[arg(value_parser = PossibleValuesParser::new(ROWS.iter().map(|row| row.0)))]
    rows: Vec<String>,

    /// How many times to repeat each measurement
    #[arg(long, default_value = "3")]
    repeats: std::num::NonZeroUsize,
}

fn main() {
    let Args { rows, repeats } = Args::parse();
    for (name, run) in ROWS {
        if rows.is_empty() || rows.iter().any(|row| row == name) {
            println!("\n{name}: median (least to most) of {repeats} repeats");
            run(repeats.get());
        }
    }
}
