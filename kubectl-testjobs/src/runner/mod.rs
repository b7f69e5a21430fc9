//! Takes a run from its input to its results. Begin with [`start::run`], which calls the rest.

pub mod bisect;
pub mod checkout;
mod client;
mod coverage_merge;
mod coverage_upload;
pub mod create;
pub mod debug;
pub mod discovery;
mod driver;
mod effects;
pub mod existing;
mod helper_run;
pub mod history;
pub mod images;
mod kept_workers;
mod log_upload;
mod plan;
mod probe;
pub mod remote;

pub mod repeat;
mod session;
pub mod start;
pub mod started;
#[cfg(test)]
mod tests;
pub mod watch;
pub mod workdir;
mod workers;

pub use self::client::RunClient;
pub use self::driver::{Driver, OnSignal, new_holder};
pub use self::session::{Session, results_folder};
