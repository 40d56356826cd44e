//! `buffer.memory`: who may use how much of it, and the buffers that batches are written into.

mod batch_buffer;
mod budget;
mod free_list;
mod pool;
pub(crate) mod prefetch;
mod record_limit;
mod shares;

pub(crate) use batch_buffer::BatchBuffer;
pub(crate) use free_list::SMALLEST as SMALLEST_BUFFER;
pub(crate) use pool::{Need, Pool, Reserve};
pub(crate) use record_limit::{PermitWait, Permits};
pub(crate) use shares::{Account, Allowance, Owner, Priority, Shortage};
