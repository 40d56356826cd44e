//! Blocking work as a future for any executor.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::error::{Error, ErrorKind, Result};
use crate::util::latch::Latch;

/// Runs `work` on a thread of its own, which goes on if the future is dropped.
pub(crate) async fn in_background<T: Clone + Send + 'static>(
    name: &'static str,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let result = Arc::new(Latch::default());
    let outcome = result.clone();
    let run = move || {
        let crashed = |_| Err(Error::new(ErrorKind::Crashed, format!("the {name} thread panicked")));
        outcome.set(catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(crashed));
    };
    std::thread::Builder::new().name(format!("eilbote-{name}")).spawn(run).map_err(no_thread)?;
    result.wait().await
}

/// Applies `work` to several items at a time, so that a silent broker does not use up the time of the others.
pub(crate) fn in_parallel<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> T + Sync) -> Result<Vec<T>> {
    const AT_ONCE: usize = 32;
    if let [only] = items {
        return Ok(vec![work(only)]);
    }
    let (mut results, work) = (Vec::new(), &work);
    for items in items.chunks(AT_ONCE) {
        std::thread::scope(|scope| {
            let start = |item| std::thread::Builder::new().spawn_scoped(scope, move || work(item));
            for thread in items.iter().map(start).collect::<Vec<_>>() {
                results.push(thread.map_err(no_thread)?.join().unwrap_or_else(|it| std::panic::resume_unwind(it)));
            }
            Ok::<_, Error>(())
        })?;
    }
    Ok(results)
}

fn no_thread(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Connection, "cannot start a thread").caused_by(Some(cause))
}
