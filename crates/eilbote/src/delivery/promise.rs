//! One shared result per batch, so that a record's delivery costs no allocation.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use eilbote_wire::batch::Header;
use smallvec::{SmallVec, smallvec};

use super::failed_records::Saved;
use super::failures::Loss;
use super::listener::{Issuer, Listeners};
use super::{CallbackJob, Callbacks, Delivery, FlushGuard};
use crate::memory::Permits;
use crate::util::fork::Process;
use crate::util::panics::wake_all;
use crate::util::sync::Mutex;
use crate::{Ack, Error, ErrorKind, Fate, Result};

/// The waker index of a delivery that has not left a waker.
pub(super) const NO_WAKER: u32 = u32::MAX;

/// Where records went.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Written {
    /// [`Fate::Written`] or [`Fate::Sent`].
    pub fate: Fate,
    pub base_offset: Option<i64>,
    /// The broker's timestamp, on topics where it replaces ours.
    pub append_time: Option<i64>,
}

/// Why records failed, and a copy of them if there was room for one.
#[derive(Clone)]
pub(crate) struct Failed {
    pub error: Error,
    pub saved: Option<Saved>,
}

/// Turns the result of some records into that of the records which follow the first `count` of them.
fn skip(result: &mut Result<Written, Failed>, count: u32) {
    match result {
        Ok(Written { base_offset: Some(offset), .. }) => *offset = offset.saturating_add(count.into()),
        Err(Failed { saved: Some(saved), .. }) => saved.skip(count),
        _ => {}
    }
}

/// The result of some of a batch's records. There are several only if it was split or lost records.
#[derive(Clone)]
pub(super) struct Span {
    pub records: Range<u32>,
    /// The loss lets go of its copy once all is reported or collected, so deliveries have a reference of their own.
    result: Result<Written, (Arc<Loss>, Option<Saved>)>,
}

impl Span {
    #[inline]
    pub fn result(&self, partition: i32, index: u32, timestamp: i64) -> Result<Ack> {
        let position = index - self.records.start;
        let Written { fate, base_offset, append_time } =
            *self.result.as_ref().map_err(|(loss, saved)| error_of(loss, saved.as_ref(), position))?;
        let offset = base_offset.map(|base| base.saturating_add(position.into()));
        Ok(Ack { partition, offset, timestamp: append_time.unwrap_or(timestamp), fate })
    }

    /// Notes that whoever sent record `index` has been told its result.
    #[inline]
    pub fn mark_reported(&self, index: u32) {
        if let Some(loss) = self.loss() {
            loss.mark_reported(index - self.records.start);
        }
    }

    #[inline]
    pub fn is_failure(&self) -> bool {
        self.result.is_err()
    }

    #[inline]
    fn loss(&self) -> Option<&Arc<Loss>> {
        self.result.as_ref().err().map(|(loss, _)| loss)
    }
}

#[cold]
fn error_of(loss: &Loss, saved: Option<&Saved>, position: u32) -> Error {
    saved.map_or_else(|| loss.error.clone(), |saved| saved.attach(position, loss.error.clone()))
}

/// What a batch's deliveries share.
pub(crate) struct Outcome {
    pub(super) listeners: Listeners,
    /// Readable without the lock.
    pub(super) first: OnceLock<Span>,
    pub topic: Arc<str>,
    /// -1 for a staged record that has none yet.
    pub partition: i32,
    pub(super) process: Process,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The spans behind the first, in order.
    further: Vec<Span>,
    wakers: Vec<Option<Waker>>,
    /// There from the batch's closing until its last record is settled.
    pending: Option<Pending>,
    /// For a staged record, once it is in a batch: the delivery that takes over.
    moved: Option<Box<Delivery>>,
}

/// What a delivery finds.
pub(super) enum Found {
    Span(Span),
    Moved(Delivery),
    Nothing,
}

struct Pending {
    records: u32,
    flush_guard: FlushGuard,
    callbacks: Option<Box<Callbacks>>,
}

impl Outcome {
    pub fn open(topic: Arc<str>, partition: i32, process: Process) -> Issuer {
        let (listeners, first, state) = Default::default();
        Issuer::new(Self { listeners, first, topic, partition, process, state })
    }

    /// Sends a staged record's delivery on to the batch that the record has joined.
    pub fn move_to(&self, delivery: Delivery) {
        let mut state = self.state.lock();
        state.moved = Some(Box::new(delivery));
        let wakers = std::mem::take(&mut state.wakers);
        drop(state);
        wake_all(wakers.into_iter().flatten());
    }

    /// The span that holds record `index`. While there is none, leaves `waker` at the given index among the wakers.
    pub(super) fn find(&self, index: u32, waiter: Option<(&mut u32, &Waker)>) -> Found {
        let mut state = self.state.lock();
        if let Some(delivery) = state.moved.take() {
            return Found::Moved(*delivery);
        }
        let further = state.further.get(state.further.partition_point(|span| span.records.end <= index));
        let found = self.first.get().into_iter().chain(further).find(|span| span.records.contains(&index)).cloned();
        if let (None, Some((waker_index, waker))) = (&found, waiter) {
            if *waker_index == NO_WAKER {
                *waker_index = state.wakers.len() as u32;
                state.wakers.push(None);
            }
            let _replaced = state.wakers[*waker_index as usize].replace(waker.clone());
            drop(state);
        }
        found.map_or(Found::Nothing, Found::Span)
    }

    fn settle(self: &Arc<Self>, records: Range<u32>, result: Result<Written, Failed>) {
        let count = records.len() as u32;
        let mut state = self.state.lock();
        let Some(pending) = &mut state.pending else { return };
        let results = &pending.flush_guard.results;
        results.counts.settled(&self.topic, count, result.as_ref().err().map(|failed| failed.error.kind()));
        let result = result.map_err(|Failed { error, saved }| {
            let error = error.with_topic(self.topic.clone()).with_partition(self.partition);
            (results.failures.record(count, error, saved.clone()), saved)
        });
        pending.records -= count;
        let listeners = self.listeners.count() as usize + pending.callbacks.as_ref().map_or(0, |it| it.callbacks());
        let span = Span { records, result };
        // With fewer deliveries and callbacks than records, some failure will never be reported, so it is logged now.
        let unheard = span.loss().filter(|_| listeners < count as usize).cloned();
        if let Err(span) = self.first.set(span) {
            let position = state.further.partition_point(|other| other.records.start < span.records.start);
            state.further.insert(position, span);
        }
        let finished = state.pending.take_if(|pending| pending.records == 0);
        let wakers: Vec<_> = state.wakers.iter_mut().filter_map(Option::take).collect();
        drop(state);
        unheard.inspect(|loss| loss.log());
        wake_all(wakers);
        if let Some(Pending { flush_guard, callbacks: Some(callbacks), .. }) = finished {
            let results = flush_guard.results.clone();
            results.queue_callbacks(CallbackJob { outcome: self.clone(), callbacks, _flush_guard: flush_guard });
        }
    }
}

/// The last delivery is gone, so whatever is unreported now will stay so.
impl Drop for Outcome {
    fn drop(&mut self) {
        if !self.process.is_current() {
            return;
        }
        let further = std::mem::take(&mut self.state.lock().further);
        self.first.get().into_iter().chain(&further).filter_map(Span::loss).for_each(|loss| loss.log());
    }
}

/// The duty to settle some of a batch's records, exactly once. If a panic drops it, they fail rather than hang.
pub(crate) struct Promise {
    outcome: Arc<Outcome>,
    records: Range<u32>,
    /// Those of `records` that have left the batch and fail for reasons of their own, by rising index.
    dropped: Vec<(u32, Failed)>,
    /// One for each of `records`, if their number is limited.
    permits: Option<Permits>,
}

impl Promise {
    pub fn new(
        outcome: Arc<Outcome>,
        records: u32,
        flush_guard: FlushGuard,
        callbacks: Option<Box<Callbacks>>,
    ) -> Self {
        outcome.state.lock().pending = Some(Pending { records, flush_guard, callbacks });
        Self { outcome, records: 0..records, dropped: Vec::new(), permits: None }
    }

    pub fn holding(mut self, permits: Option<Permits>) -> Self {
        self.permits = permits;
        self
    }

    fn take_permits(&mut self, records: u32) -> Option<Permits> {
        self.permits.as_mut().map(|permits| permits.split_off(records as usize))
    }

    /// How many of its records are still in the batch.
    fn remaining(&self) -> u32 {
        (self.records.len() - self.dropped.len()) as u32
    }

    /// Notes that records have left the batch. `invalid` has their rising indexes among those still in it.
    fn drop_records(&mut self, invalid: Vec<(usize, Failed)>) {
        let mut earlier = std::mem::take(&mut self.dropped).into_iter().peekable();
        let mut shift = self.records.start;
        for (index, failed) in invalid {
            while let Some(gone) = earlier.next_if(|(gone, _)| *gone <= index as u32 + shift) {
                self.dropped.push(gone);
                shift += 1;
            }
            self.dropped.push((index as u32 + shift, failed));
        }
        self.dropped.extend(earlier);
    }

    /// The duty for the first `count` records that are still in the batch, and for the dropped ones beside them.
    fn split_off_front(&mut self, count: u32) -> Self {
        let start = self.records.start;
        let gaps = (start + count..).zip(&self.dropped).take_while(|(end, (gone, _))| gone <= end).count();
        self.records.start += count + gaps as u32;
        let dropped = self.dropped.drain(..gaps).collect();
        let permits = self.take_permits(self.records.start - start);
        Self { outcome: self.outcome.clone(), records: start..self.records.start, dropped, permits }
    }

    /// `result` is that of the records that are still in the batch.
    fn settle(mut self, mut result: Result<Written, Failed>) {
        for (gone, failed) in std::mem::take(&mut self.dropped) {
            let kept = gone - self.records.start;
            self.settle_front(kept, result.clone());
            self.settle_front(1, Err(failed));
            skip(&mut result, kept);
        }
        self.settle_front(self.records.len() as u32, result);
    }

    fn settle_front(&mut self, count: u32, result: Result<Written, Failed>) {
        if count > 0 {
            // The permits go back first, so that whoever learns of the result finds room for the next record.
            drop(self.take_permits(count));
            self.records.start += count;
            self.outcome.settle(self.records.start - count..self.records.start, result);
        }
    }
}

/// The promises of one batch, in the order of its records. There are several only if batches were merged.
pub(crate) struct Promises(SmallVec<[Promise; 1]>);

impl From<Promise> for Promises {
    fn from(promise: Promise) -> Self {
        Self(smallvec![promise])
    }
}

impl Promises {
    pub fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.0.iter().map(|promise| &*promise.outcome)
    }

    pub fn append(&mut self, mut later: Self) {
        self.0.append(&mut later.0);
    }

    /// See [`Promise::drop_records`].
    pub fn drop_records(&mut self, mut invalid: Vec<(usize, Failed)>) {
        let mut start = 0;
        for promise in &mut self.0 {
            let end = start + promise.remaining() as usize;
            let own = invalid.drain(..invalid.partition_point(|(index, _)| *index < end));
            promise.drop_records(own.map(|(index, failed)| (index - start, failed)).collect());
            start = end;
        }
    }

    /// See [`Promise::split_off_front`].
    pub fn split_off_front(&mut self, mut count: u32) -> Self {
        let fits = |promise: &&Promise| count.checked_sub(promise.remaining()).inspect(|left| count = *left).is_some();
        let whole = self.0.iter().take_while(fits).count();
        let mut front: SmallVec<_> = self.0.drain(..whole).collect();
        front.extend(self.0.first_mut().filter(|_| count > 0).map(|promise| promise.split_off_front(count)));
        Self(front)
    }

    /// Copies failed records, unless the memory for that is used up. `raw_len` is the body's length uncompressed.
    pub fn save<'a>(&self, header: Header, raw_len: usize, body: impl Iterator<Item = &'a [u8]>) -> Option<Saved> {
        let results = self.0.first()?.outcome.state.lock().pending.as_ref()?.flush_guard.results.clone();
        results.saved.save(header, raw_len, body, self.0.len().min(header.count as usize))
    }

    pub fn settle(self, mut result: Result<Written, Failed>) {
        for promise in self.0 {
            let count = promise.remaining();
            promise.settle(result.clone());
            skip(&mut result, count);
        }
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        if !self.records.is_empty() {
            let error = Error::new(ErrorKind::Crashed, "the sender died").with_fate(Fate::PossiblyWritten);
            self.outcome.settle(self.records.clone(), Err(Failed { error, saved: None }));
        }
    }
}
