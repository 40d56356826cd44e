//! What the producer said of each numbered record, held against what Java's consumer finds.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use eilbote::{Ack, Config, Delivery, Fate, Producer};

use crate::readback::{self, Isolation, Stored};
use crate::samples;

/// Default settings but for these.
pub fn config(bootstrap: &str, settings: &[(&str, &str)]) -> Result<Config> {
    let mut config = Config::new();
    config.set("bootstrap.servers", bootstrap)?;
    for &(key, value) in settings {
        config.set(key, value)?;
    }
    Ok(config)
}

/// The outcomes of the [`samples`] from 0 up, sent to one topic in that order.
pub struct Ledger {
    topic: String,
    pub outcomes: Vec<eilbote::Result<Ack>>,
}

impl Ledger {
    /// Waits for every delivery.
    pub fn collect(topic: &str, deliveries: Vec<Delivery>) -> Self {
        Self { topic: topic.into(), outcomes: deliveries.into_iter().map(Delivery::wait).collect() }
    }

    /// Sends `count` records, some of which may fail.
    pub fn attempt(producer: &Producer, topic: &str, count: usize) -> Result<Self> {
        let deliveries = (0..count).map(|number| producer.send_blocking(samples::record(topic, number)));
        Ok(Self::collect(topic, deliveries.collect::<Result<_, _>>()?))
    }

    /// Sends `count` records, all of which have to succeed.
    pub fn send(producer: &Producer, topic: &str, count: usize) -> Result<Self> {
        let ledger = Self::attempt(producer, topic, count)?;
        if let Some(error) = ledger.errors().next() {
            bail!("{} of {count} records failed, the first with: {error}", ledger.errors().count());
        }
        Ok(ledger)
    }

    pub fn errors(&self) -> impl Iterator<Item = &eilbote::Error> {
        self.outcomes.iter().filter_map(|outcome| outcome.as_ref().err())
    }

    /// Fails if a record is lost, repeated, reordered, changed, elsewhere than reported, or there against our word.
    pub fn audit(&self, bootstrap: &str) -> Result<()> {
        let mut found = vec![false; self.outcomes.len()];
        let mut latest = HashMap::new();
        readback::read(bootstrap, &self.topic, Isolation::Uncommitted, |stored| {
            let mut check = || {
                let number = samples::number(&stored)?;
                let found = found.get_mut(number).context("it was never sent")?;
                ensure!(!std::mem::replace(found, true), "record {number} is there twice");
                let before = latest.insert(stored.partition, number);
                ensure!(before < Some(number), "record {number} comes after {before:?}");
                self.compare(number, &stored)
            };
            check().with_context(|| format!("at {stored:?}"))
        })?;
        let mut lost = (0..found.len()).filter(|&number| !found[number] && self.outcomes[number].is_ok());
        match lost.next() {
            Some(first) => bail!("record {first} and {} more are lost: {:?}", lost.count(), self.outcomes[first]),
            None => Ok(()),
        }
    }

    fn compare(&self, number: usize, stored: &Stored) -> Result<()> {
        let sent = samples::record(&self.topic, number);
        ensure!(samples::same(&sent, stored), "it was sent as {sent:?}");
        let outcome = &self.outcomes[number];
        let truthful = match outcome {
            Ok(ack) => {
                let offset = (ack.fate == Fate::Written).then_some(stored.offset);
                (ack.partition, ack.offset, ack.timestamp) == (stored.partition, offset, stored.timestamp)
            }
            Err(error) => error.fate() == Fate::PossiblyWritten,
        };
        ensure!(truthful, "record {number} was reported as {outcome:?}");
        Ok(())
    }
}
