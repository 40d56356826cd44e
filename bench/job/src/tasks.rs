use std::collections::VecDeque;

use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::Job;

/// Over all tasks: about as many small records as 32 MiB hold.
const OPEN_DELIVERIES: usize = 250_000;

impl Job {
    /// Times sends from tasks. `send` gives a record's delivery, and each task awaits all of its own.
    pub fn measure_tasks<S, D>(&'static self, runtime: &Runtime, send: impl Fn(usize) -> S + Copy + Send + 'static)
    where
        S: Future<Output = D> + Send,
        D: Future<Output: Outcome> + Send,
    {
        let (_inside, window) = (runtime.enter(), OPEN_DELIVERIES.div_ceil(self.threads));
        let task = move |numbers| async move {
            let mut open = VecDeque::new();
            for number in numbers {
                open.push_back(send(number).await);
                if open.len() == window {
                    open.pop_front().unwrap().await.must_succeed();
                }
            }
            for delivery in open {
                delivery.await.must_succeed();
            }
        };
        self.measure(|records| _ = runtime.block_on(self.shares(records).map(task).collect::<JoinSet<_>>().join_all()));
    }
}

/// What a delivery ends with.
pub trait Outcome {
    /// Panics if the record failed.
    fn must_succeed(self);
}

impl<T, E: std::fmt::Debug> Outcome for Result<T, E> {
    #[inline]
    fn must_succeed(self) {
        self.unwrap();
    }
}
