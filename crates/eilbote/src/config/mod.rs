//! Configuration.

mod settings;

pub(crate) use settings::*;
pub use settings::{Acks, Address};
