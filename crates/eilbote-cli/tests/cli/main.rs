//! The `eilbote` binary, run as a user runs it, against the test cluster and the embedded broker.

mod bad_input;
mod commands;
mod config;
mod consume;
mod csv;
mod delivery;
mod envelope;
mod folders;
mod jsonl;
mod lines;
#[cfg(unix)]
mod signals;
mod spool;
mod support;
mod topics;
mod transactions;
