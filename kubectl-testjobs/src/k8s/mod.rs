//! Everything that talks to Kubernetes.

mod admission;
pub mod artifacts;
pub mod attach;
mod client;
mod config;
mod credentials;
mod error;
pub mod exec;
mod kubelets;
pub mod logs;
pub mod preflight;
mod resources;
#[cfg(test)]
pub mod scripted;
mod tls;
pub mod watch;
pub mod workloads;

pub use self::client::Cluster;
pub use self::config::GlobalArgs;
pub use self::error::ApiError;
pub use self::resources::{Resource, by_field, by_label, if_still, name_of};
