//! The application: it uses the public API in every way it can be used, and notes what it hears.

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future::{poll_fn, poll_once, zip};

use super::World;
use super::cluster::topic_name;
use super::driver::Driver;
use super::faults::Fault;
use super::journal::{self, CALLBACK_STORAGE, CleanFlush, Form, RecordId, Step, TransactionEnding};
use super::scenario::{Ending, one_in, pick, up_to};
use super::tasks::{Queue, now, sleep, sleep_until, spawn, within};
use crate::config::Acks;
use crate::{ErrorKind, Fate, Group, Offset, Producer, Result, Transaction, TransactionalProducer};

/// How many tries recovery may take. A record may still fail on a connection or on metadata from before.
const TRIES: usize = 8;
const LONG: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
enum Outlet<'a> {
    Plain(&'a Producer),
    Transaction(&'a Transaction<'a>),
}

macro_rules! through {
    ($outlet:expr, $($call:tt)+) => {
        match $outlet {
            Outlet::Plain(it) => it.$($call)+,
            Outlet::Transaction(it) => it.$($call)+,
        }
    };
}

struct App<'a> {
    world: &'a World,
    driver: &'a Driver,
}

impl App<'_> {
    async fn pause(&self) {
        if one_in(2) {
            sleep(up_to(self.world.scenario.shape.longest_pause)).await;
        }
    }

    /// Now and then sends nothing for so long that topics are forgotten, or are just about to be.
    async fn idle(&self, one_time_in: usize) {
        let scenario = &self.world.scenario;
        if scenario.shape.idles && fastrand::usize(..one_time_in) == 0 {
            let limit = scenario.settings.metadata_max_idle.max(Duration::from_millis(250));
            sleep(limit + up_to(limit.min(Duration::from_secs(10)) * 2)).await;
        }
    }

    /// Sends one record, or a few that wait side by side.
    async fn send_some(&self, outlet: Outlet<'_>) {
        if one_in(8) {
            zip(self.send_any(outlet), zip(self.send_any(outlet), self.send_any(outlet))).await;
        } else {
            self.send_any(outlet).await;
        }
    }

    async fn send_any(&self, outlet: Outlet<'_>) {
        let World { scenario, journal, cluster, .. } = self.world;
        let topic = fastrand::usize(..scenario.shape.topics.len());
        let partitions = cluster.borrow().partition_count(topic) as i32;
        let partition = (scenario.is_strict() || one_in(2)).then(|| fastrand::i32(0..partitions));
        let form = pick(&[Form::Delivery, Form::Delivery, Form::Delivery, Form::Callback, Form::Unwatched]);
        let id = journal.invent(&scenario.shape, topic, partition, form, false);
        if one_in(8) {
            self.try_send(outlet, id, form);
        } else if one_in(10) {
            within(up_to(Duration::from_millis(100)), self.send(outlet, id, form)).await;
        } else {
            self.send(outlet, id, form).await;
        }
    }

    fn try_send(&self, outlet: Outlet<'_>, id: RecordId, form: Form) {
        let (journal, record) = (&self.world.journal, self.world.journal.record(id));
        journal.begin(id, &self.world.cluster.borrow());
        let result = match form {
            Form::Delivery => through!(outlet, try_send(record)).map(|it| self.watch(id, it)),
            Form::Callback => through!(outlet, try_send_with(record, journal.listener(id))),
            _ => through!(outlet, try_enqueue(record)),
        };
        if !result.as_ref().is_err_and(|error| error.kind() == ErrorKind::BufferFull) {
            journal.admit(id, result.as_ref().copied());
        }
    }

    fn watch(&self, id: RecordId, delivery: crate::Delivery) {
        let listener = self.world.journal.listener(id);
        spawn(async move { listener(delivery.await) });
    }

    async fn send(&self, outlet: Outlet<'_>, id: RecordId, form: Form) {
        let (journal, accumulator) = (&self.world.journal, &self.driver.core.accumulator);
        let (record, start) = (journal.record(id), now());
        let mut send = pin!(async {
            match form {
                Form::Delivery => through!(outlet, send(&record).await).map(|it| self.watch(id, it)),
                Form::Callback => through!(outlet, send_with(&record, journal.listener(id)).await),
                _ => through!(outlet, enqueue(&record).await),
            }
        });
        let mut send = poll_fn(|cx| {
            // Staged records may be waiting behind this send, and so cannot make room for it.
            let staged = if accumulator.staging.is_empty() { 0 } else { accumulator.settings.staging_memory };
            let allowed = accumulator.pool.used().max(accumulator.settings.buffer_memory + staged);
            let poll = send.as_mut().poll(cx);
            let storage = if form == Form::Callback { CALLBACK_STORAGE + allowed / 2 } else { 0 };
            assert!(accumulator.pool.used() <= allowed + storage, "a send overdraws buffer.memory");
            poll
        });
        journal.begin(id, &self.world.cluster.borrow());
        let result = poll_once(&mut send).await;
        let mut limit = self.world.scenario.duration("max.block.ms").map(|limit| start + limit);
        if result.is_none() && self.world.faults.strikes(Fault::LeftSend) {
            sleep_until(self.world.faults.end()).await;
            limit = limit.map(|limit| limit.max(now()));
        }
        let result = match result {
            Some(result) => result,
            None => send.await,
        };
        assert!(limit.is_none_or(|limit| now() <= limit), "a send outlasts max.block.ms");
        journal.admit(id, result.as_ref().copied());
    }

    async fn flush(&self, producer: &Producer, (mark, since): (crate::Mark, Step)) {
        let journal = &self.world.journal;
        let (step, flush_all) = (journal.step(), one_in(2));
        let result = if flush_all { producer.flush().await } else { producer.flush_since(mark).await };
        tracing::info!("flush ends: {result:?}");
        // Lets the tasks that watch deliveries note what they have heard.
        sleep(Duration::ZERO).await;
        for (id, entry) in journal.entries.borrow().iter().enumerate() {
            let Some(accepted) = entry.accepted_at().filter(|it| *it < step && entry.form != Form::Unwatched) else {
                continue;
            };
            let ended = entry.result.get().unwrap_or_else(|| panic!("a flush did not wait for record {id}"));
            assert!(flush_all || accepted < since || ended.is_ok() || result.is_err(), "a flush hid record {id}");
        }
        if result.is_ok() {
            journal.flushes.borrow_mut().push(CleanFlush(if flush_all { 0 } else { since }..step));
        }
    }

    fn resume(&self, producer: &Producer) {
        tracing::info!("resume");
        self.world.journal.resumes.borrow_mut().push(self.world.journal.step());
        (0..self.world.scenario.shape.topics.len()).for_each(|topic| producer.resume(topic_name(topic)));
    }

    async fn keep_sending(&self, producer: &Producer, records: usize) {
        let mark = || (producer.mark(), self.world.journal.step());
        let mut last_mark = mark();
        for _ in 0..records {
            self.send_some(Outlet::Plain(producer)).await;
            self.pause().await;
            self.idle(records.div_ceil(3)).await;
            if one_in(30) {
                within(pick(&[LONG, LONG, Duration::from_millis(5)]), self.flush(producer, last_mark)).await;
                last_mark = mark();
            }
            if self.world.scenario.is_strict() && one_in(10) {
                self.resume(producer);
            }
        }
    }

    /// Sends a plain record to every partition.
    async fn probe(&self, outlet: Outlet<'_>) -> Vec<RecordId> {
        let World { scenario, journal, cluster, .. } = self.world;
        let mut probes = Vec::new();
        for topic in 0..scenario.shape.topics.len() {
            let partitions = cluster.borrow().partition_count(topic) as i32;
            for partition in 0..partitions {
                probes.push(journal.invent(&scenario.shape, topic, Some(partition), Form::Callback, true));
                self.send(outlet, probes[probes.len() - 1], Form::Callback).await;
            }
        }
        probes
    }

    async fn recover(&self, producer: &Producer) {
        for _ in 0..TRIES {
            self.flush(producer, (producer.mark(), self.world.journal.step())).await;
            self.resume(producer);
            let probes = self.probe(Outlet::Plain(producer)).await;
            let _ = producer.flush().await;
            if probes.iter().all(|id| matches!(self.world.journal.entries.borrow()[*id].result.get(), Some(Ok(_)))) {
                return;
            }
            sleep(self.world.scenario.settings.request_timeout).await;
        }
        panic!("the producer does not recover");
    }

    /// An idle producer holds no memory, and hardly wakes but to refresh its metadata.
    async fn rest(&self) {
        let (accumulator, span) = (&self.driver.core.accumulator, Duration::from_secs(10));
        sleep(self.world.scenario.settings.request_timeout + span).await;
        assert_eq!(accumulator.pool.used(), 0, "an idle producer holds memory");
        let before = self.driver.turns.get();
        sleep(span).await;
        assert!(self.driver.turns.get() - before <= 100, "an idle producer keeps waking");
        let scenario = &self.world.scenario;
        // An old broker cannot renew a transactional producer's epoch, and recovery may leave a partition halted.
        if scenario.settings.metadata_max_idle < span && !scenario.is_transactional() && !scenario.is_strict() {
            let known =
                (0..scenario.shape.topics.len()).find(|it| accumulator.metadata.count(topic_name(*it)).is_some());
            assert_eq!(known, None, "an idle producer remembers a topic");
        }
    }

    async fn close(&self, close: impl AsyncFnOnce(Duration) -> Result<()>) {
        let hasty = self.world.scenario.shape.ending == Ending::HastyClose;
        let (timeout, start) = (if hasty { up_to(Duration::from_secs(1)) } else { LONG }, now());
        let step = self.world.journal.step();
        let result = close(timeout).await;
        tracing::info!("close ends: {result:?}");
        assert!(now() - start <= timeout.min(LONG / 2) + CLOSING, "a close takes too long");
        if result.is_ok() && !self.world.scenario.is_transactional() {
            self.world.journal.flushes.borrow_mut().push(CleanFlush(0..step));
        }
        self.world.faults.stop().await;
    }

    /// Runs one transaction of `records`, or with `None` of probes.
    async fn transact(&self, producer: &mut TransactionalProducer, records: Option<usize>) -> Result<()> {
        let patience = || if records.is_some() && one_in(10) { up_to(Duration::from_millis(100)) } else { 6 * LONG };
        let Some(transaction) = within(patience(), producer.begin()).await else { return Ok(()) };
        tracing::info!("begin ends: {:?}", transaction.as_ref().map(drop));
        let (transaction, journal) = (transaction?, &self.world.journal);
        let (first, began) = (journal.entries.borrow().len(), now());
        for _ in 0..records.unwrap_or(0) {
            self.send_some(Outlet::Transaction(&transaction)).await;
            self.pause().await;
            self.idle(30).await;
        }
        if records.is_none() {
            self.probe(Outlet::Transaction(&transaction)).await;
        }
        if one_in(3) {
            let id = journal.invent(&self.world.scenario.shape, 0, None, Form::Offset, true);
            journal.begin(id, &self.world.cluster.borrow());
            journal.admit(id, Ok(()));
            within(patience(), transaction.send_offsets(&Group::new("group"), &[Offset::new("read", 0, id as i64)]))
                .await;
        }
        let (ending, result) = match fastrand::u32(..8) {
            0 if records.is_some() => (TransactionEnding::Aborted, Ok(())),
            1 if records.is_some() => (TransactionEnding::Aborted, transaction.abort().await),
            _ => match within(patience(), transaction.commit()).await {
                Some(Ok(())) => (TransactionEnding::Committed, Ok(())),
                Some(Err(error)) if error.fate() == Fate::NotWritten => (TransactionEnding::Aborted, Err(error)),
                result => (TransactionEnding::Unknown, result.unwrap_or(Ok(()))),
            },
        };
        let records = first..journal.entries.borrow().len();
        tracing::info!("transaction of {records:?} ends: {ending:?}, {result:?}");
        journal.transactions.borrow_mut().push(journal::Transaction {
            records,
            ending,
            time: began..now(),
            error: result.clone().err(),
        });
        result
    }
}

/// What a close may need beyond its timeout, for slow callbacks.
const CLOSING: Duration = Duration::from_secs(1);

pub async fn produce(world: &Rc<World>, driver: &Rc<Driver>, producer: &Producer) {
    let (app, shape, done) = (App { world, driver }, &world.scenario.shape, Rc::new(Queue::default()));
    for _ in 0..shape.senders {
        let (world, driver, producer, done) = (world.clone(), driver.clone(), producer.clone(), done.clone());
        let records = shape.records / shape.senders;
        spawn(async move {
            App { world: &world, driver: &driver }.keep_sending(&producer, records).await;
            done.push(());
        });
    }
    // After a hasty close the other senders are still at work.
    let awaited = if shape.ending == Ending::Recovery { shape.senders } else { 1 };
    for _ in 0..awaited {
        done.pop().await;
    }
    if shape.ending == Ending::Recovery {
        within(up_to(4 * world.scenario.settings.request_timeout), producer.flush()).await;
        world.faults.stop().await;
        app.recover(producer).await;
        if one_in(4) && world.scenario.settings.acks != Acks::None {
            app.rest().await;
        }
    }
    app.close(async |timeout| producer.close(timeout).await).await;
    for _ in awaited..shape.senders {
        done.pop().await;
    }
    let failures = producer.take_failures();
    world.journal.collected.set((failures.not_written, failures.possibly_written));
}

pub async fn transact(world: &World, driver: &Driver, producer: &mut TransactionalProducer) {
    let (app, shape) = (App { world, driver }, &world.scenario.shape);
    for _ in 0..shape.records.div_ceil(6) {
        let _ = app.transact(producer, Some(fastrand::usize(..8))).await;
        app.pause().await;
        app.idle(4).await;
    }
    if shape.ending == Ending::Recovery {
        world.faults.stop().await;
        let mut tries = 0;
        while let Err(error) = app.transact(producer, None).await {
            if world.cluster.borrow().coordinator.doomed {
                break;
            }
            tries += 1;
            assert!(tries < TRIES, "the producer does not recover: {error:?}");
            sleep(world.scenario.settings.request_timeout).await;
        }
        if one_in(4) {
            app.rest().await;
        }
    }
    app.close(async |timeout| producer.close(timeout).await).await;
}
