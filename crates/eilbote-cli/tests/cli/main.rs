//! The `eilbote` binary, run as a user runs it, against the test cluster and the embedded broker.

mod advice;
mod bad_input;
mod commands;
mod config;
mod consume;
mod csv;
mod delivery;
mod dry_run;
mod envelope;
mod fields;
mod files;
mod folders;
mod json;
mod jsonl;
mod kcat;
mod lines;
mod remedies;
mod resume;
#[cfg(unix)]
mod signals;
mod spool;
mod support;
mod topics;
mod transactions;
