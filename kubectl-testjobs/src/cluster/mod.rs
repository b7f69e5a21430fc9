//! Everything that talks to Kubernetes.

pub mod artifacts;
mod client;
mod config;
mod error;
mod lease;
pub mod logs;
pub mod preflight;
mod record;
mod resources;
pub mod watch;
pub mod workloads;

pub use self::client::Cluster;
pub use self::config::GlobalArgs;
pub use self::error::ApiError;
pub use self::lease::{Lease, LeaseError};
pub use self::record::Record;
pub use self::resources::Resource;
