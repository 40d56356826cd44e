//! The handle with which a caller waits for one record to reach the disk or Kafka.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use super::Spool;
use super::core::{SpoolCore, ensure_not_spool_thread};
use crate::producer::spool_seam::SendResult;
use crate::util::blocking::block_on;
use crate::util::sync::Mutex;
use crate::{Ack, Error, ErrorKind, Fate, Result};

const PAGE_RECORDS: i64 = 1024;

/// The results of [`PAGE_RECORDS`] consecutive offsets. Receipts share a page, so that each needs no allocation.
/// It is empty until the first result comes.
type Page = Arc<Mutex<Vec<Option<Result<Ack>>>>>;

/// An accepted record, to ask whether it is [safe on disk](Self::on_disk) and whether it is [in Kafka](Self::in_kafka).
///
/// Dropping it, or cancelling one of its futures, never takes the record back.
#[derive(Clone)]
pub struct Receipt {
    core: Arc<SpoolCore>,
    /// `None` for a filtered record.
    position: Option<(Page, i64)>,
}

impl Receipt {
    /// Waits until the record would survive a power cut. It fails as [`Spool::sync`] does.
    pub async fn on_disk(&self) -> Result<()> {
        self.core.synced_before(self.position.as_ref().map_or(0, |(_, offset)| offset + 1)).await
    }

    /// [`on_disk`](Self::on_disk) for code that is not async.
    pub fn on_disk_blocking(&self) -> Result<()> {
        block_on(self.on_disk())
    }

    /// Waits until the broker has acknowledged the record, through any outage or pause.
    ///
    /// It fails if the record becomes a dead letter, and with [`Closed`](ErrorKind::Closed) if the spool closes first
    /// and keeps the record for the next start.
    pub async fn in_kafka(&self) -> Result<Ack> {
        let Some((page, offset)) = &self.position else { return Ok(Ack::FILTERED) };
        ensure_not_spool_thread()?;
        self.on_disk().await?;
        let core = &self.core;
        let result = || page.lock().get((offset % PAGE_RECORDS) as usize).cloned().flatten();
        let ended = core.wait_for(&core.drained, |state| match result() {
            None if state.drained > *offset => {
                Some(Err(Error::new(ErrorKind::Disk, "the record was damaged on disk").with_fate(Fate::NotWritten)))
            }
            None if core.has_stopped() => Some(Err(state.undelivered(true))),
            result => result,
        });
        ended.await
    }

    /// [`in_kafka`](Self::in_kafka) for code that is not async.
    pub fn in_kafka_blocking(&self) -> Result<Ack> {
        block_on(self.in_kafka())
    }
}

/// Awaiting a receipt waits until the record is [in Kafka](Receipt::in_kafka), as awaiting a producer's delivery does.
impl IntoFuture for Receipt {
    type Output = Result<Ack>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<Ack>> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.in_kafka().await })
    }
}

impl SendResult for Receipt {
    type Outlet = Spool;

    fn wait_for_ack(self) -> Result<Ack> {
        self.in_kafka_blocking()
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").finish_non_exhaustive()
    }
}

/// The pages that have records without a result, by rising number.
#[derive(Default)]
pub(super) struct Pages(VecDeque<(i64, Page)>);

impl Pages {
    /// The receipt of the record at `offset`, or with `None` of a filtered record.
    #[inline]
    pub fn receipt(&mut self, core: &Arc<SpoolCore>, offset: Option<i64>) -> Receipt {
        Receipt { core: core.clone(), position: offset.map(|offset| (self.page(offset / PAGE_RECORDS), offset)) }
    }

    #[inline]
    fn page(&mut self, number: i64) -> Page {
        match self.0.back() {
            Some((last, page)) if *last == number => return page.clone(),
            Some((_, page)) if Arc::strong_count(page) == 1 => drop(self.0.pop_back()),
            _ => {}
        }
        let page = Page::default();
        self.0.push_back((number, page.clone()));
        page
    }

    /// The pages that start before the offset `end` and that a receipt still holds.
    pub fn watched_before(&self, end: i64) -> Self {
        let early = self.0.iter().take_while(|(number, _)| number * PAGE_RECORDS < end);
        Self(early.filter(|(_, page)| Arc::strong_count(page) > 1).cloned().collect())
    }

    pub fn fill(&self, offset: i64, result: Result<Ack>) {
        if let Ok(index) = self.0.binary_search_by_key(&(offset / PAGE_RECORDS), |(number, _)| *number) {
            let mut results = self.0[index].1.lock();
            results.resize(PAGE_RECORDS as usize, None);
            results[(offset % PAGE_RECORDS) as usize] = Some(result);
        }
    }

    pub fn forget_before(&mut self, offset: i64) {
        let done = self.0.partition_point(|(number, _)| *number < offset / PAGE_RECORDS);
        self.0.drain(..done);
    }
}
