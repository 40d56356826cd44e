//! One round: a fresh cluster, a fresh producer, and its callers' phases.

use std::future::poll_fn;
use std::task::Poll;
use std::thread;
use std::time::Duration;

use eilbote::{Config, Producer, Stats, TransactionalProducer};
use fastrand::Rng;
use futures_lite::future::block_on;

use crate::audit::Books;
use crate::caller::{Caller, Outlet};
use crate::plan::{IDLE_PERIOD, Plan, one_in};
use crate::watchdog::{Watchdog, Who};

/// Far beyond the watchdog's patience, so that it rescues nothing.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(60);

struct Round<'a> {
    plan: &'a Plan,
    watchdog: &'a Watchdog,
    rng: Rng,
    /// Those of each thread.
    callers: Vec<Vec<Caller<'a>>>,
}

/// Returns the number of stored records.
pub fn run(plan: &Plan, watchdog: &Watchdog) -> usize {
    let (cluster, mut rng, mut ids) = (plan.cluster(), Rng::with_seed(!plan.seed), 0..);
    let mut caller = |alone| Caller::new(ids.next().unwrap(), alone, plan, watchdog, rng.fork());
    let callers = plan.threads.iter().map(|&count| (0..count).map(|_| caller(count == 1)).collect()).collect();
    let (mut round, config) = (Round { plan, watchdog, rng, callers }, plan.config(&cluster));
    let books = if plan.transactions.is_some() { round.in_transactions(config) } else { round.plain(config) };
    books.check(plan, &cluster);
    books.accepted.len()
}

impl Round<'_> {
    fn watched<T>(&self, call: &'static str, work: impl FnOnce() -> T) -> T {
        let _watched = self.watchdog.during(Who::Round, call);
        work()
    }

    fn plain(&mut self, config: Config) -> Books {
        let (producer, mut books) = (Producer::new(config).unwrap(), Books::default());
        for phase in 0..self.plan.phases {
            books.extend(self.phase(phase, Outlet::Plain(&producer)));
        }
        // Otherwise the drop has to deliver the rest.
        if !one_in(&mut self.rng, 4) {
            self.watched("close", || producer.close_blocking(CLOSE_TIMEOUT)).unwrap();
            let Stats { written, pending, .. } = producer.stats();
            assert_eq!((written, pending), (books.accepted.len() as u64, 0), "written and pending");
        }
        self.watched("drop", || drop(producer));
        books
    }

    fn in_transactions(&mut self, config: Config) -> Books {
        let (mut producer, mut books) = (TransactionalProducer::new(config).unwrap(), Books::default());
        for phase in 0..self.plan.phases {
            let transaction = self.watched("begin", || producer.begin_blocking()).unwrap();
            let sent = self.phase(phase, Outlet::Transaction(&transaction));
            if one_in(&mut self.rng, 4) {
                self.watched("abort", || transaction.abort_blocking()).unwrap();
            } else {
                self.watched("commit", || block_on(transaction.commit())).unwrap();
                books.extend(sent);
            }
        }
        self.watched("close", || producer.close_blocking(CLOSE_TIMEOUT)).unwrap();
        self.watched("drop", || drop(producer));
        books
    }

    fn phase(&mut self, phase: usize, outlet: Outlet<'_>) -> Books {
        if self.plan.idle_before == Some(phase) {
            thread::sleep(IDLE_PERIOD);
        }
        thread::scope(|scope| {
            for callers in &mut self.callers {
                scope.spawn(move || block_on(join(callers.iter_mut().map(|caller| caller.run(phase, outlet)))));
            }
        });
        let mut books = Books::default();
        self.callers.iter_mut().flatten().for_each(|caller| books.extend(std::mem::take(&mut caller.books)));
        books
    }
}

/// Polls the futures in order the first time, and after that in reverse.
pub async fn join<T>(futures: impl IntoIterator<Item = impl Future<Output = T>>) -> Vec<T> {
    let (mut waiting, mut outputs) = (Vec::from_iter(futures.into_iter().map(Box::pin)), Vec::new());
    let mut first = true;
    poll_fn(|cx| {
        waiting.retain_mut(|future| future.as_mut().poll(cx).map(|output| outputs.push(output)).is_pending());
        if std::mem::take(&mut first) {
            waiting.reverse();
        }
        if waiting.is_empty() { Poll::Ready(std::mem::take(&mut outputs)) } else { Poll::Pending }
    })
    .await
}
