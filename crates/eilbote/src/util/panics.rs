//! Keeping panics in the user's code off the producer's threads, where they would fail everybody's records.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

/// Whether `call` returned. The panic hook has already told the user if it did not.
#[inline]
pub(crate) fn contain(call: impl FnOnce()) -> bool {
    catch_unwind(AssertUnwindSafe(call)).is_ok()
}

/// Wakes each, even if one before it panics.
pub(crate) fn wake_all(wakers: impl IntoIterator<Item = Waker>) {
    wakers.into_iter().for_each(|waker| _ = contain(|| waker.wake()));
}

struct Shield(Waker);

impl Wake for Shield {
    fn wake(self: Arc<Self>) {
        contain(|| self.0.wake_by_ref());
    }
}

/// Awaits `future` so that whoever wakes it survives a waker that panics, and goes on to wake the others. Each poll
/// allocates, so this is for calls that have to wait anyway.
pub(crate) async fn shielded<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    poll_fn(|cx| future.as_mut().poll(&mut Context::from_waker(&Arc::new(Shield(cx.waker().clone())).into()))).await
}
