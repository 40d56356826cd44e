//! One user of the producer: a thread, or one of a thread's async tasks.

use std::sync::{Arc, Mutex};

use eilbote::{Ack, Delivery, ErrorKind, Producer, Record, Result, Transaction};
use event_listener::Event;
use fastrand::Rng;
use futures_lite::future::{poll_once, yield_now};

use crate::audit::{Books, Id, SMALLEST_VALUE};
use crate::plan::{Plan, one_in, pick};
use crate::round::join;
use crate::watchdog::{Watchdog, Watched, Who};

#[derive(Clone, Copy)]
pub enum Outlet<'a> {
    Plain(&'a Producer),
    Transaction(&'a Transaction<'a>),
}

/// The two have the same sends, but no trait for them.
macro_rules! through {
    ($outlet:expr, |$it:ident| $call:expr) => {
        match $outlet {
            Outlet::Plain($it) => $call,
            Outlet::Transaction($it) => $call,
        }
    };
}

#[derive(Clone, Copy)]
enum Wait {
    Async,
    Blocking,
    Never,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Hear {
    Delivery,
    Callback,
    Nothing,
}

#[derive(Default)]
struct Callbacks {
    results: Mutex<Vec<(Id, Result<Ack>)>>,
    changed: Event,
}

/// A record, and how its sender wants to hear of it.
struct Letter<'a> {
    id: Id,
    topic: usize,
    record: Record<'a>,
    hear: Hear,
    callbacks: Arc<Callbacks>,
}

impl Letter<'_> {
    async fn send(&self, outlet: Outlet<'_>, wait: Wait) -> Result<Option<Delivery>> {
        let (id, record, callbacks) = (self.id, &self.record, self.callbacks.clone());
        let callback = move |result| {
            callbacks.results.lock().unwrap().push((id, result));
            callbacks.changed.notify(1);
        };
        through!(outlet, |it| match (self.hear, wait) {
            (Hear::Delivery, Wait::Async) => it.send(record).await.map(Some),
            (Hear::Delivery, Wait::Blocking) => it.send_blocking(record).map(Some),
            (Hear::Delivery, Wait::Never) => it.try_send(record).map(Some),
            (Hear::Callback, Wait::Async) => it.send_with(record, callback).await.map(|()| None),
            (Hear::Callback, Wait::Blocking) => it.send_with_blocking(record, callback).map(|()| None),
            (Hear::Callback, Wait::Never) => it.try_send_with(record, callback).map(|()| None),
            (Hear::Nothing, Wait::Async) => it.enqueue(record).await.map(|()| None),
            (Hear::Nothing, Wait::Blocking) => it.enqueue_blocking(record).map(|()| None),
            (Hear::Nothing, Wait::Never) => it.try_enqueue(record).map(|()| None),
        })
    }
}

pub struct Caller<'a> {
    pub books: Books,
    next: Id,
    /// Only a caller with a thread to itself may block.
    alone: bool,
    plan: &'a Plan,
    watchdog: &'a Watchdog,
    rng: Rng,
    /// The topics in use. More come with each phase, so some are cold in the middle of a round.
    topics: usize,
    bytes_left: usize,
    deliveries: Vec<(Id, Delivery)>,
    callbacks: Arc<Callbacks>,
    callbacks_due: usize,
}

impl<'a> Caller<'a> {
    pub fn new(caller: u16, alone: bool, plan: &'a Plan, watchdog: &'a Watchdog, rng: Rng) -> Self {
        let (next, (books, deliveries, callbacks)) = (Id { caller, number: 0 }, Default::default());
        let (topics, bytes_left, callbacks_due) = (0, 0, 0);
        Self { books, next, alone, plan, watchdog, rng, topics, bytes_left, deliveries, callbacks, callbacks_due }
    }

    pub async fn run(&mut self, phase: usize, outlet: Outlet<'_>) {
        self.topics = (self.plan.topics.len() * (phase + 1)).div_ceil(self.plan.phases);
        self.bytes_left = self.plan.phase_bytes / self.plan.threads.iter().sum::<usize>();
        while self.bytes_left > 0 {
            match self.rng.u32(..100) {
                0..65 => {
                    let letter = self.any_letter();
                    self.send(outlet, letter).await;
                }
                65..70 => self.bulk(outlet).await,
                70..78 => self.cancel(outlet).await,
                78..84 => self.burst(outlet).await,
                84..90 => self.small_then_large(outlet).await,
                90..94 => self.flush(outlet).await,
                94..96 => self.settle().await,
                _ => yield_now().await,
            }
        }
        self.settle().await;
    }

    fn during(&self, call: &'static str) -> Watched<'a> {
        self.watchdog.during(Who::Caller(self.next.caller), call)
    }

    fn any_letter(&mut self) -> Letter<'a> {
        let most = match self.rng.u32(..200) {
            0 => self.plan.largest_value,
            1..10 => 40_000,
            10..60 => 2000,
            _ => 100,
        };
        let (topic, len) = (self.rng.usize(..self.topics), self.rng.usize(SMALLEST_VALUE..=most));
        let mut letter = self.letter(topic, len);
        match self.rng.u32(..3) {
            0 => letter.record = letter.record.key(vec![self.rng.u8(..8)]),
            1 => letter.record = letter.record.partition(self.rng.i32(0..self.plan.topics[topic].1)),
            _ => {}
        }
        letter
    }

    fn letter(&mut self, topic: usize, len: usize) -> Letter<'a> {
        let id = self.next;
        self.next.number += 1;
        self.bytes_left = self.bytes_left.saturating_sub(len);
        let record = Record::to(&*self.plan.topics[topic].0).value(id.value(len));
        let hear = pick(&mut self.rng, &[Hear::Delivery, Hear::Callback, Hear::Nothing]);
        Letter { id, topic, record, hear, callbacks: self.callbacks.clone() }
    }

    fn note(&mut self, letter: &Letter<'_>, result: Result<Option<Delivery>>) {
        let delivery = result.unwrap_or_else(|error| panic!("{:?} was refused: {error:?}", letter.id));
        self.books.accepted.push((letter.id, letter.topic));
        self.deliveries.extend(delivery.map(|delivery| (letter.id, delivery)));
        self.callbacks_due += usize::from(letter.hear == Hear::Callback);
    }

    async fn send(&mut self, outlet: Outlet<'_>, letter: Letter<'_>) {
        let _watched = self.during("a send");
        let patient = pick(&mut self.rng, &[Wait::Async, if self.alone { Wait::Blocking } else { Wait::Async }]);
        let wait = pick(&mut self.rng, &[patient, patient, Wait::Never]);
        let result = match (letter.send(outlet, wait).await, wait) {
            (Err(error), Wait::Never) if error.kind() == ErrorKind::BufferFull => letter.send(outlet, patient).await,
            (result, _) => result,
        };
        self.note(&letter, result);
    }

    /// Gives a send up if it has to wait: at once, or after the other tasks have had a turn.
    async fn cancel(&mut self, outlet: Outlet<'_>) {
        let (_watched, letter) = (self.during("a send that is cancelled"), self.any_letter());
        let (mut send, lingers) = (Box::pin(letter.send(outlet, Wait::Async)), self.rng.bool());
        match poll_once(&mut send).await {
            Some(result) => self.note(&letter, result),
            None if lingers => yield_now().await,
            None => {}
        }
    }

    /// Begins many sends at once, which have to keep the order of their first poll.
    async fn burst(&mut self, outlet: Outlet<'_>) {
        let _watched = self.during("a burst of sends");
        let letters: Vec<_> = (0..self.rng.usize(2..30)).map(|_| self.any_letter()).collect();
        let sends = letters.iter().map(|letter| async move { (letter, letter.send(outlet, Wait::Async).await) });
        join(sends).await.into_iter().for_each(|(letter, result)| self.note(letter, result));
    }

    /// Begins two bulk sends at once, which have to keep their order too.
    async fn bulk(&mut self, outlet: Outlet<'_>) {
        let _watched = self.during("a bulk send");
        let calls = [(); 2].map(|()| Vec::from_iter((0..self.rng.usize(..40)).map(|_| self.any_letter())));
        // A call that can never fit is refused, which would keep a transaction from committing.
        let tries_first = self.rng.bool() && matches!(outlet, Outlet::Plain(_));
        let sends = calls.iter().map(|letters| async move {
            let records: Vec<_> = letters.iter().map(|letter| letter.record.clone()).collect();
            let delivery = match tries_first.then(|| through!(outlet, |it| it.try_send_all(&records))) {
                Some(Ok(delivery)) => delivery,
                _ => through!(outlet, |it| it.send_all(&records).await).unwrap(),
            };
            (letters, delivery)
        });
        for (letters, delivery) in join(sends).await {
            self.books.accepted.extend(letters.iter().map(|letter| (letter.id, letter.topic)));
            self.deliveries.extend(letters.iter().map(|letter| letter.id).zip(delivery));
        }
    }

    /// The second record closes the first one's batch just as the sender takes it, and nothing follows to wake it.
    async fn small_then_large(&mut self, outlet: Outlet<'_>) {
        let most = if one_in(&mut self.rng, 4) { self.plan.largest_value } else { 40_000 };
        let topic = self.rng.usize(..self.topics);
        for len in [SMALLEST_VALUE, self.rng.usize(most / 2..=most)] {
            let mut letter = self.letter(topic, len);
            letter.record = letter.record.partition(0);
            self.send(outlet, letter).await;
        }
        self.flush(outlet).await;
    }

    async fn flush(&mut self, outlet: Outlet<'_>) {
        let blocking = self.alone && self.rng.bool();
        if let Outlet::Plain(producer) = outlet {
            let _watched = self.during("a flush");
            if blocking { producer.flush_blocking() } else { producer.flush().await }.unwrap();
            let unsettled = self.deliveries.iter_mut().find_map(|(id, it)| it.try_wait().is_none().then_some(id));
            assert_eq!(unsettled, None, "a flush has left a record unsettled");
            assert_eq!(self.callbacks.results.lock().unwrap().len(), self.callbacks_due, "callbacks after a flush");
        }
        self.settle().await;
    }

    /// Waits for all of this caller's deliveries and callbacks.
    async fn settle(&mut self) {
        let (mut results, blocking) = (Vec::new(), self.alone && self.rng.bool());
        for (id, delivery) in std::mem::take(&mut self.deliveries) {
            let _watched = self.during("the wait for a delivery");
            results.push((id, if blocking { delivery.wait() } else { delivery.await }));
        }
        loop {
            let (_watched, changed) = (self.during("the wait for a callback"), self.callbacks.changed.listen());
            if self.callbacks.results.lock().unwrap().len() >= self.callbacks_due {
                break;
            }
            changed.await;
        }
        let heard = std::mem::take(&mut *self.callbacks.results.lock().unwrap());
        assert_eq!(heard.len(), std::mem::take(&mut self.callbacks_due), "callbacks");
        for (id, result) in results.into_iter().chain(heard) {
            self.books.acks.push((id, result.unwrap_or_else(|error| panic!("{id:?} failed: {error:?}"))));
        }
    }
}
