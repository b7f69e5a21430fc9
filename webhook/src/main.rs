use std::process::ExitCode;

use clap::Parser;
use testjobs_webhook::Config;

// Two workers answer far more reviews than an API server can send, on a node of any size.
#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    match testjobs_webhook::run(Config::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // Plain text: this becomes the container's termination message.
            eprintln!("testjobs-webhook: {error:#}");
            ExitCode::FAILURE
        }
    }
}
