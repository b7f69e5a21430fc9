//! The `kubectl testjobs` plugin.
