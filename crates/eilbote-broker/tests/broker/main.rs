//! The broker and the test cluster, through their sockets.

mod client;
mod faults;
mod produce;
