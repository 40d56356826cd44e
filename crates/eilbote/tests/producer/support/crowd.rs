//! Many futures at once, on an executor that favours the latest.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;

use super::PATIENCE;

#[derive(Default)]
struct Woken {
    tasks: Mutex<BTreeSet<usize>>,
    changed: Condvar,
}

struct Task(usize, Arc<Woken>);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.1.tasks.lock().unwrap().insert(self.0);
        self.1.changed.notify_one();
    }
}

pub struct Crowd<F> {
    tasks: Vec<Option<(Pin<Box<F>>, Waker)>>,
    woken: Arc<Woken>,
    /// How many of the futures have not finished.
    pub waiting: usize,
    polls: usize,
}

impl<F: Future<Output = eilbote::Result<()>>> Crowd<F> {
    /// Polls each future once, in order.
    #[track_caller]
    pub fn start(futures: impl IntoIterator<Item = F>) -> Self {
        let mut crowd = Self { tasks: Vec::new(), woken: Arc::default(), waiting: 0, polls: 0 };
        for (index, future) in futures.into_iter().enumerate() {
            crowd.tasks.push(Some((Box::pin(future), Arc::new(Task(index, crowd.woken.clone())).into())));
            crowd.waiting += 1;
            crowd.poll(index);
        }
        crowd
    }

    /// Polls those that are woken, the latest first, until all have succeeded. Returns the number of all polls.
    #[track_caller]
    pub fn finish(mut self) -> usize {
        let deadline = Instant::now() + PATIENCE;
        while self.waiting > 0 {
            let (tasks, left) = (self.woken.tasks.lock().unwrap(), deadline.saturating_duration_since(Instant::now()));
            let next = self.woken.changed.wait_timeout_while(tasks, left, |it| it.is_empty()).unwrap().0.pop_last();
            let Some(index) = next.filter(|_| !left.is_zero()) else { panic!("{} futures hang", self.waiting) };
            self.poll(index);
        }
        self.polls
    }

    #[track_caller]
    fn poll(&mut self, index: usize) {
        let Some((future, waker)) = &mut self.tasks[index] else { return };
        self.polls += 1;
        if let Poll::Ready(result) = future.as_mut().poll(&mut Context::from_waker(waker)) {
            result.unwrap();
            self.tasks[index] = None;
            self.waiting -= 1;
        }
    }
}
