//! What the plugin and the webhook agree on. No I/O and no clock.

pub mod labels;
pub mod naming;
pub mod policy;
pub mod yaml;
