//! Runs of the plugin, seen from outside, by a user who has only `edit` in one namespace.

mod chaos;
mod cleanup;
mod commands;
mod dead_ends;
mod disruptive;
mod dry_runs;
mod folder;
mod foreign;
mod history;
mod interruptions;
mod nodes;
mod output;
mod parts;
mod refusals;
mod registry;
mod resuming;
mod source;
mod starting;
mod support;
mod unattended;
mod verdicts;
mod watches;
mod workers;
