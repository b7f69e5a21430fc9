//! The benchmarks. `make bench` builds them for release and runs them on a stock local cluster.
#![allow(clippy::panic, clippy::unwrap_used, reason = "a way that fails must stop its row")]

mod admission;
mod against;
mod baselines;
mod edit;
mod explaining;
mod plain_runs;
mod plugin;
mod real_pods;
mod reviews;
mod samples;
mod scale;
mod setup;
mod simulated_node;
mod workers;

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use clap::builder::PossibleValuesParser;

/// A row's name, and the function that measures and prints the row.
type Row = (&'static str, fn(&Settings));

const ROWS: &[Row] = &[
    ("job-each", real_pods::job_each),
    ("batches", real_pods::batches),
    ("pytest", plain_runs::pytest_in_batches),
    ("skewed", real_pods::skewed),
    ("workers-short", workers::short),
    ("workers-wide", workers::wide),
    ("workers-pytest", plain_runs::pytest_on_workers),
    ("pytest-instant", plain_runs::instant_pytest),
    ("coverage", plain_runs::coverage),
    ("coverage-memory", plain_runs::coverage_memory),
    ("jest", plain_runs::jest),
    ("vitest", plain_runs::vitest),
    ("playwright", plain_runs::playwright),
    ("workers-skewed", workers::skewed),
    ("workers-loud", workers::loud),
    ("edit", edit::edit),
    ("setup", setup::run),
    ("bisect", explaining::bisect),
    ("debug", explaining::debug),
    ("history", edit::history),
    ("stock-controller", scale::stock_controller),
    ("many-jobs", scale::many_jobs),
    ("many-tests", scale::many_tests),
    ("million-tests", scale::million_tests),
    ("big-log", scale::big_log),
    ("against", against::run),
    ("admission", |settings| admission::run(settings.repeats.get())),
    ("reviews", |settings| reviews::run(settings.repeats.get())),
];

/// Compares testjobs with the other ways to run tests.
#[derive(Parser)]
struct Settings {
    /// The rows to measure [default: all]
    #[arg(value_parser = PossibleValuesParser::new(ROWS.iter().map(|(name, _)| name)))]
    rows: Vec<String>,
    /// How many times each variant runs
    #[arg(long, default_value = "3")]
    repeats: NonZeroUsize,
    /// How many times a variant that takes a minute or more runs
    #[arg(long, default_value = "1")]
    slow_repeats: NonZeroUsize,
    /// How many times a row alternates between testjobs and a plain run
    #[arg(long, default_value = "5")]
    pairs: NonZeroUsize,
    /// For the row `jest`: an installed project, and then any arguments for Jest
    #[arg(long, value_name = "'FOLDER ARGS'")]
    jest: Option<String>,
    /// The same for the row `vitest`
    #[arg(long, value_name = "'FOLDER ARGS'")]
    vitest: Option<String>,
    /// Another build of the plugin, for the row `against`
    #[arg(long, value_name = "BINARY")]
    against: Option<std::path::PathBuf>,
    /// Shrink the work, to check that the rows run. The figures then mean nothing
    #[arg(long)]
    quick: bool,
}

impl Settings {
    fn size<T>(&self, full: T, quick: T) -> T {
        if self.quick { quick } else { full }
    }
}

fn main() -> ExitCode {
    let settings = Settings::parse();
    let cores = std::thread::available_parallelism().map_or(0, NonZeroUsize::get);
    println!("Medians, with the least and the most, on {cores} cores.");
    if settings.quick || cfg!(debug_assertions) {
        println!("A quick run or a debug build: these figures mean nothing.");
    }
    let mut code = ExitCode::SUCCESS;
    for (name, row) in ROWS {
        if settings.rows.is_empty() || settings.rows.iter().any(|chosen| chosen == name) {
            println!("\n{name}");
            let start = Instant::now();
            if std::panic::catch_unwind(|| row(&settings)).is_err() {
                code = ExitCode::FAILURE;
            }
            println!("  ({:.0?} in all)", start.elapsed());
        }
    }
    code
}
