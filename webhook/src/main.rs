use std::process::ExitCode;

use clap::Parser;
use testjobs_webhook::Config;

// Two threads answer far more reviews than an API server can send, so a large node needs no more.
#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    match testjobs_webhook::run(Config::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // The error is plain text, because it becomes the container's termination message.
            eprintln!("testjobs-webhook: {error:#}");
            ExitCode::FAILURE
        }
    }
}
