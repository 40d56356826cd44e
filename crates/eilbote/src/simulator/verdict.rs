//! The checks at the end of a run: what the application was told against what the cluster holds.

use super::World;
use super::cluster::{Log, Stored, Visibility};
use super::journal::{Admission, Entry, Form, RecordId, Step, TransactionEnding};
use crate::config::Acks;
use crate::producer::Core;
use crate::{Ack, Fate, Stats};

struct Evidence<'a> {
    world: &'a World,
    entries: &'a [Entry],
    logs: &'a [Log],
    /// For each record, where it is stored.
    copies: Vec<Vec<(&'a Log, &'a Stored)>>,
}

pub fn judge(world: &World, core: &Core) {
    let accumulator = &core.accumulator;
    let cluster = &mut *world.cluster.borrow_mut();
    cluster.coordinator.write_markers(&mut cluster.logs);
    let entries = world.journal.entries.borrow();
    let mut copies = vec![Vec::new(); entries.len()];
    for log in &cluster.logs {
        log.records.iter().for_each(|stored| copies[stored.record].push((log, stored)));
    }
    let evidence = Evidence { world, entries: &entries, logs: &cluster.logs, copies };
    for id in 0..entries.len() {
        evidence.check_fate(id);
        evidence.check_copies(id);
    }
    evidence.check_order();
    evidence.check_counts(&core.stats());
    evidence.check_flushes();
    evidence.check_transactions();
    if world.scenario.is_strict() {
        evidence.check_strict_mode();
    }
    // A compression that ends after the close waits in the mailbox.
    accumulator.mailbox.collect(&mut Vec::new());
    assert_eq!(accumulator.pool.used(), 0, "memory was not given back");
}

impl Evidence<'_> {
    fn fate(&self, id: RecordId) -> Option<Fate> {
        self.entries[id].result.get().map(|result| result.as_ref().map_or_else(|error| error.fate(), |ack| ack.fate))
    }

    fn accepted(&self, form: Form) -> impl Iterator<Item = (RecordId, Step)> {
        let of_form = self.entries.iter().enumerate().filter(move |(_, entry)| entry.form == form);
        of_form.filter_map(|(id, entry)| Some((id, entry.accepted_at()?)))
    }

    /// Every accepted record ends, and the way in which it does is true.
    fn check_fate(&self, id: RecordId) {
        let (entry, copies) = (&self.entries[id], &self.copies[id]);
        if entry.accepted_at().is_none() {
            return assert!(entry.sent_with.is_none() && self.fate(id).is_none(), "record {id} was never accepted");
        }
        match entry.result.get() {
            None => assert!(matches!(entry.form, Form::Unwatched | Form::Offset), "record {id} never ended"),
            Some(Ok(Ack { fate: Fate::Sent, .. })) => assert_eq!(self.world.scenario.settings.acks, Acks::None),
            Some(Ok(ack)) => {
                let is_there = |(log, stored): &(&Log, &Stored)| {
                    log.partition == ack.partition && ack.offset.is_none_or(|offset| offset == stored.offset)
                };
                assert!(copies.iter().any(is_there), "record {id} is not where {ack:?} says");
                assert_eq!(Some(ack.timestamp), entry.sent_with, "record {id} has another timestamp");
            }
            Some(Err(error)) => {
                assert!(
                    copies.is_empty() || error.fate() == Fate::PossiblyWritten,
                    "record {id} is written: {error:?}"
                );
            }
        }
    }

    /// With idempotence a record is stored once, unless the broker forgot the producer between two attempts.
    fn check_copies(&self, id: RecordId) {
        let (entry, copies) = (&self.entries[id], &self.copies[id]);
        if entry.form == Form::Offset {
            return;
        }
        for (log, _) in copies {
            let partition = entry.partition.unwrap_or(copies[0].0.partition);
            assert_eq!((log.topic, log.partition), (entry.topic, partition), "record {id} went astray");
        }
        let repeats =
            |pair: &[(&Log, &Stored)]| std::ptr::eq(pair[0].0, pair[1].0) && pair[0].1.lapses == pair[1].1.lapses;
        assert!(
            !self.world.scenario.settings.idempotent || !copies.windows(2).any(repeats),
            "record {id} is stored twice"
        );
    }

    /// First copies are in the order in which their sends began. One that is only possibly written may come late,
    /// and so may a retry to a broker that has forgotten the producer since it took the later records.
    fn check_order(&self) {
        if self.world.scenario.settings.acks == Acks::None {
            return;
        }
        for log in self.logs {
            let (mut seen, mut latest) = (vec![false; self.entries.len()], (None, 0));
            for Stored { record: id, lapses, .. } in &log.records {
                let is_first = !std::mem::replace(&mut seen[*id], true);
                if is_first && self.is_acknowledged_in(*id, log) {
                    let step = self.entries[*id].began.map(|(step, _)| step);
                    let excused = *lapses > latest.1 && self.entries[*id].attempts > 1;
                    assert!(step > latest.0 || excused, "record {id} was overtaken");
                    latest = latest.max((step, *lapses));
                }
            }
        }
    }

    /// A record that was sent again to a topic created anew was acknowledged by that one only.
    fn is_acknowledged_in(&self, id: RecordId, log: &Log) -> bool {
        let vouched = || self.entries[id].accepted_at().is_some_and(|step| self.is_vouched_for(step));
        let acknowledged = self.fate(id).map_or_else(vouched, |fate| fate == Fate::Written);
        acknowledged && self.copies[id].iter().all(|(other, _)| std::ptr::eq(*other, log))
    }

    fn is_vouched_for(&self, step: Step) -> bool {
        self.world.journal.flushes.borrow().iter().any(|flush| flush.0.contains(&step))
    }

    /// The statistics count every accepted record once, and unwatched failures are all on the books.
    fn check_counts(&self, stats: &Stats) {
        let accepted = self.entries.iter().filter(|it| it.accepted_at().is_some() && it.form != Form::Offset).count();
        assert_eq!(stats.written + stats.not_written + stats.possibly_written, accepted as u64);
        if !self.world.scenario.is_transactional() && self.world.scenario.settings.acks != Acks::None {
            let missing = self.accepted(Form::Unwatched).filter(|(id, _)| self.copies[*id].is_empty()).count() as u64;
            let (not_written, possibly_written) = self.world.journal.collected.get();
            let plausible = not_written..=not_written + possibly_written;
            assert!(plausible.contains(&missing), "{missing} unwatched records are missing, not {plausible:?}");
        }
    }

    /// No loss is silent.
    fn check_flushes(&self) {
        for (id, _) in self.accepted(Form::Unwatched).filter(|(_, step)| self.is_vouched_for(*step)) {
            let unknowable = self.world.scenario.settings.acks == Acks::None;
            assert!(unknowable || !self.copies[id].is_empty(), "a flush hid the loss of record {id}");
        }
    }

    /// All of a transaction is visible or none of it, and the application knows which unless it was told otherwise.
    fn check_transactions(&self) {
        for transaction in self.world.journal.transactions.borrow().iter() {
            let (mut visible, mut hidden) = (None, None);
            for id in transaction.records.clone() {
                let copies = &self.copies[id];
                match self.entries[id].admission {
                    Admission::None => {}
                    // Consumers of a deleted topic see nothing either way.
                    _ if copies.iter().any(|(log, _)| log.deleted) => {}
                    _ if copies.iter().any(|(_, it)| it.visibility == Visibility::Visible && !it.stray) => {
                        visible = Some(id)
                    }
                    _ => hidden = Some(id),
                }
            }
            let consistent = match transaction.ending {
                TransactionEnding::Committed => hidden.is_none(),
                TransactionEnding::Aborted => visible.is_none(),
                TransactionEnding::Unknown => visible.is_none() || hidden.is_none(),
            };
            assert!(consistent, "{:?}, yet record {visible:?} is visible and {hidden:?} is not", transaction.ending);
        }
    }

    /// Nothing lands behind a failed or refused record, unless the application resumed in between.
    fn check_strict_mode(&self) {
        let resumes = self.world.journal.resumes.borrow();
        for (id, entry) in self.entries.iter().enumerate() {
            let step = match (&entry.admission, entry.result.get()) {
                (Admission::Refused(step, _), _) => *step,
                (Admission::Accepted(step), Some(Err(_))) if self.copies[id].is_empty() => *step,
                _ => continue,
            };
            let halted = step..resumes.iter().copied().find(|resume| *resume > step).unwrap_or(Step::MAX);
            for (later, other) in self.entries.iter().enumerate() {
                let behind = (other.topic, other.partition) == (entry.topic, entry.partition)
                    && (matches!(entry.admission, Admission::Refused(..)) || other.began > entry.began)
                    && other.accepted_at().is_some_and(|it| it > step && halted.contains(&it));
                assert!(!behind || self.copies[later].is_empty(), "record {later} landed behind record {id}");
            }
        }
    }
}
