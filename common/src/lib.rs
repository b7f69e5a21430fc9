//! The code that the plugin and the webhook share. This crate does no I/O and reads no clock.

pub mod labels;
pub mod naming;
pub mod policy;
pub mod yaml;
