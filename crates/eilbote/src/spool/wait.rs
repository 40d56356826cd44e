//! Waiting with a deadline, on the spool's own threads.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Blocks on `future`, but gives up after `timeout`.
pub(super) fn within<F: Future>(timeout: Duration, future: F) -> Option<F::Output> {
    let (waker, began) = (Waker::from(Arc::new(Unpark(thread::current()))), Instant::now());
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        thread::park_timeout(timeout.checked_sub(began.elapsed())?);
    }
}
