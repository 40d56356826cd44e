//! Blocking a thread on a future. The thread keeps the future's deadlines itself, so they hold whatever others do.
//!
//! Nothing here has a thread-local destructor, which is why it also works while a thread ends.

use std::cell::Cell;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::clock::earliest;

/// The poll that is under way on this thread.
#[derive(Clone, Copy)]
struct Polling {
    /// Distinguishes it from a poll by another executor that runs inside it.
    waker: *const (),
    wake_at: Option<Instant>,
}

thread_local!(static POLLING: Cell<Option<Polling>> = const { Cell::new(None) });

#[cfg(loom)]
pub(crate) use loom::future::block_on;

#[cfg(not(loom))]
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    park_on(future)
}

fn park_on<F: Future>(future: F) -> F::Output {
    struct Restore(Option<Polling>);
    impl Drop for Restore {
        fn drop(&mut self) {
            POLLING.set(self.0);
        }
    }

    let (parker, unparker) = parking::pair();
    let (mut future, waker, _outer) = (pin!(future), Waker::from(unparker), Restore(POLLING.get()));
    loop {
        POLLING.set(Some(Polling { waker: waker.data(), wake_at: None }));
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        match POLLING.get().and_then(|polling| polling.wake_at) {
            #[cfg(not(loom))]
            Some(time) => _ = parker.park_deadline(time),
            _ => parker.park(),
        }
    }
}

/// If `waker` is that of this thread's [`block_on`], has it poll again at `time`, and returns true.
pub(crate) fn wake_at(waker: &Waker, time: Instant) -> bool {
    let polling = POLLING.get().filter(|polling| polling.waker == waker.data());
    polling.inspect(|it| POLLING.set(Some(Polling { wake_at: earliest(it.wake_at, Some(time)), ..*it }))).is_some()
}

/// Blocks on `future`, but gives up after `timeout`.
pub(crate) fn within<F: Future>(timeout: Duration, future: F) -> Option<F::Output> {
    let (mut future, deadline) = (pin!(future), Instant::now().checked_add(timeout));
    park_on(std::future::poll_fn(|cx| match (future.as_mut().poll(cx), deadline) {
        (Poll::Pending, Some(deadline)) if deadline <= Instant::now() => Poll::Ready(None),
        (poll, _) => {
            deadline.inspect(|deadline| _ = wake_at(cx.waker(), *deadline));
            poll.map(Some)
        }
    }))
}

/// For a thread that has just left a waiting line: lets those behind it get through, while `line_moves`.
///
/// If it sent again at once it would have to queue behind them, and they behind it. The line would never end, and each
/// record would cost a sleep and a wake-up.
pub(crate) fn let_others_pass(line_moves: impl Fn() -> bool) {
    const LONGEST: Duration = Duration::from_millis(2);
    let began = Instant::now();
    while cfg!(not(loom)) && line_moves() && began.elapsed() < LONGEST {
        std::thread::yield_now();
    }
}
