//! Runs of the plugin, seen from outside, by a user who has only `edit` in one namespace.

mod chaos;
mod cleanup;
mod commands;
mod disruptive;
mod foreign;
mod interruptions;
mod output;
mod refusals;
mod resuming;
mod starting;
mod support;
mod verdicts;
mod watches;
