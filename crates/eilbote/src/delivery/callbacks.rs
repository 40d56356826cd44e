//! A batch's callbacks and what its interceptors need, and running them once it is settled.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use super::promise::Found;
use super::{FlushGuard, Outcome};
use crate::memory::{Account, BatchBuffer, Pool};
use crate::util::panics::contain;
use crate::{Ack, Interceptor, Result};

/// Callbacks of one type in one allocation, each with its record's index.
trait Run: Any + Send {
    fn next_index(&self) -> Option<u32>;
    fn call_next(&mut self, result: Result<Ack>);
}

impl<F: FnOnce(Result<Ack>) + Send + 'static> Run for VecDeque<(u32, F)> {
    fn next_index(&self) -> Option<u32> {
        self.front().map(|(index, _)| *index)
    }

    fn call_next(&mut self, result: Result<Ack>) {
        if let Some((_, callback)) = self.pop_front() {
            callback(result);
        }
    }
}

pub(crate) struct Callbacks {
    /// Each timestamp, with the index from which on it holds.
    timestamps: Vec<(u32, i64)>,
    records: u32,
    runs: VecDeque<Box<dyn Run>>,
    callbacks: usize,
    /// All this counts against `buffer.memory`, so slow callbacks hold back senders instead of piling up.
    memory: BatchBuffer,
    bytes: usize,
    paid: usize,
}

impl Callbacks {
    pub fn new(pool: &Arc<Pool>) -> Box<Self> {
        let (timestamps, runs, memory) = (Vec::new(), VecDeque::new(), BatchBuffer::empty(pool.clone()));
        Box::new(Self { timestamps, records: 0, runs, callbacks: 0, memory, bytes: size_of::<Self>(), paid: 0 })
    }

    /// Notes a record that has a callback, or that interceptors want to hear of.
    #[inline]
    pub fn note(&mut self, index: u32, timestamp: i64) {
        self.records = index + 1;
        if self.timestamps.last().is_none_or(|last| last.1 != timestamp) {
            self.timestamps.push((index, timestamp));
            self.pay_for(size_of::<(u32, i64)>());
        }
    }

    #[inline]
    pub fn push<F: FnOnce(Result<Ack>) + Send + 'static>(&mut self, index: u32, callback: F) {
        match self.runs.back_mut().and_then(|run| (&mut **run as &mut dyn Any).downcast_mut::<VecDeque<(u32, F)>>()) {
            Some(run) => run.push_back((index, callback)),
            None => {
                self.runs.push_back(Box::new(VecDeque::from([(index, callback)])));
                self.bytes += size_of::<(Box<dyn Run>, VecDeque<F>)>();
            }
        }
        self.callbacks += 1;
        self.pay_for(size_of::<(u32, F)>());
    }

    pub(super) fn callbacks(&self) -> usize {
        self.callbacks
    }

    /// Charges `buffer.memory` in doubling steps, as the vectors grow.
    #[inline]
    fn pay_for(&mut self, bytes: usize) {
        self.bytes += bytes;
        if self.bytes > self.paid {
            self.memory.charge(Account::CALLBACKS, self.bytes);
            self.paid += self.bytes;
        }
    }
}

/// A settled batch whose callbacks have not run yet.
pub(crate) struct CallbackJob {
    pub(super) outcome: Arc<Outcome>,
    pub(super) callbacks: Box<Callbacks>,
    pub(super) _flush_guard: FlushGuard,
}

impl CallbackJob {
    /// Tells the interceptors and then the callback of each record, in order. A panic costs only that one call.
    pub fn run(mut self, interceptors: &[Arc<dyn Interceptor>], mut on_record: impl FnMut()) {
        let (outcome, Callbacks { timestamps, records, runs, .. }) = (&self.outcome, &mut *self.callbacks);
        let (mut timestamps, mut timestamp) = (timestamps.iter().peekable(), -1);
        let mut next = 0;
        while next < *records
            && let Found::Span(span) = outcome.find(next, None)
        {
            for index in next..span.records.end.min(*records) {
                timestamp = timestamps.next_if(|(from, _)| *from == index).map_or(timestamp, |(_, time)| *time);
                let result = span.result(outcome.partition, index, timestamp);
                on_record();
                for interceptor in interceptors {
                    contain(|| interceptor.on_outcome(&outcome.topic, &result));
                }
                if let Some(run) = runs.front_mut().filter(|run| run.next_index() == Some(index)) {
                    if contain(|| run.call_next(result)) {
                        span.mark_reported(index);
                    }
                    if run.next_index().is_none() {
                        runs.pop_front();
                    }
                }
            }
            next = span.records.end;
        }
    }
}
