//! Takes a run from its input to its results: discovery, the record, the driver's loop, the reports.

mod client;
pub mod create;
pub mod discovery;
mod driver;
mod effects;
pub mod history;
mod pool;
pub mod remote;
mod session;
mod shelving;
pub mod start;
#[cfg(test)]
mod tests;
pub mod watch;
mod workers;

pub use self::client::RunClient;
pub use self::driver::{Driver, OnSignal, new_holder};
pub use self::session::{Session, results_folder};
