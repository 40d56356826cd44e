//! A timeout for any call that blocks.

use std::time::Duration;

use crate::util::blocking::within;

/// Blocks on `future` for at most `timeout`, and returns `None` if it has not finished by then.
///
/// Every `_blocking` call has an async twin, so this gives any of them a timeout. It needs no runtime.
///
/// The future is polled at least once, and dropped when time is up. Each call says under "Cancelling" what that means:
/// a send has sent nothing, while a flush, a commit or a close goes on. To keep waiting later, pin the future and pass
/// it by reference.
///
/// ```
/// use std::time::Duration;
///
/// fn checkpoint(producer: &eilbote::Producer) -> eilbote::Result<()> {
///     let mut flush = std::pin::pin!(producer.flush());
///     loop {
///         match eilbote::block_on_timeout(&mut flush, Duration::from_secs(5)) {
///             Some(result) => return result,
///             None => eprintln!("{} records are still pending", producer.stats().pending),
///         }
///     }
/// }
/// ```
#[must_use = "`None` means that the call has not finished"]
pub fn block_on_timeout<F: IntoFuture>(future: F, timeout: Duration) -> Option<F::Output> {
    within(timeout, future.into_future())
}
