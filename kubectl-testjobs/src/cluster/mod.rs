//! Everything that talks to Kubernetes.

mod admission;
pub mod artifacts;
mod client;
mod config;
mod error;
pub mod logs;
pub mod preflight;
mod record;
mod resources;
pub mod room;
pub mod watch;
pub mod workloads;

pub use self::client::Cluster;
pub use self::config::GlobalArgs;
pub use self::error::ApiError;
pub use self::record::{Lease, LeaseError, Listed, Record};
pub use self::resources::Resource;
