//! The broker and the test cluster, through their sockets.

#[cfg(target_os = "linux")]
mod caps;
mod client;
mod durability;
mod faults;
mod folders;
mod format;
mod groups;
mod limits;
mod produce;
mod settings;
mod transactions;
mod waiting;
