//! Counted references to an [`Outcome`], which cost no atomic operation to make.
//!
//! Cloning an `Arc` for each delivery would take a tenth of a send, and more where threads share a partition. So the
//! count starts out too high. The [`Issuer`] keeps a plain tally under the partition's lock, and subtracts the excess
//! when the batch closes. All listeners together own one strong reference, which the last of them drops.

#![expect(unsafe_code)]

use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use super::Outcome;

/// More than the records of any batch.
const CREDIT: u64 = 1 << 40;

/// How many of an outcome's records somebody may still ask about.
#[derive(Default)]
pub(super) struct Listeners(AtomicU64);

impl Listeners {
    /// Exact once the issuer is gone.
    pub fn count(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// One of an outcome's [`Listeners`].
pub(crate) struct Listener(NonNull<Outcome>);

// SAFETY: it only gives shared access to an `Outcome`, which is `Send` and `Sync`, as an `Arc` of it would.
unsafe impl Send for Listener where Arc<Outcome>: Send {}
// SAFETY: as above.
unsafe impl Sync for Listener where Arc<Outcome>: Sync {}

impl Listener {
    /// Takes `count` off the listeners, and frees their reference if none is left.
    ///
    /// # Safety
    /// The caller owns that many, and does not use them or `outcome` again.
    #[inline(always)]
    unsafe fn release(outcome: NonNull<Outcome>, count: u64) {
        #[cold]
        unsafe fn free(outcome: NonNull<Outcome>) {
            fence(Ordering::Acquire);
            // SAFETY: the pointer is from `Arc::into_raw`, and the count reaches zero only once.
            drop(unsafe { Arc::from_raw(outcome.as_ptr()) });
        }
        // SAFETY: the caller's part of the count keeps the outcome alive until it is subtracted. As in `Arc`, only the
        // counter is borrowed for that.
        unsafe {
            if (*outcome.as_ptr()).listeners.0.fetch_sub(count, Ordering::Release) == count {
                free(outcome);
            }
        }
    }
}

impl Deref for Listener {
    type Target = Outcome;

    #[inline(always)]
    fn deref(&self) -> &Outcome {
        // SAFETY: the listeners' reference lives as long as any of them.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Listener {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: it is one listener.
        unsafe { Self::release(self.0, 1) }
    }
}

/// Makes a new outcome and its listeners.
pub(crate) struct Issuer {
    outcome: NonNull<Outcome>,
    /// The part of the count that no listener has got yet. It is never 0.
    credit: u64,
}

// SAFETY: as for `Listener`.
unsafe impl Send for Issuer where Arc<Outcome>: Send {}

impl Issuer {
    pub(super) fn new(mut outcome: Outcome) -> Self {
        *outcome.listeners.0.get_mut() = CREDIT;
        let outcome = NonNull::new(Arc::into_raw(Arc::new(outcome)).cast_mut()).expect("an Arc is not null");
        Self { outcome, credit: CREDIT }
    }

    #[inline(always)]
    pub fn issue(&mut self) -> Listener {
        assert!(self.credit > 1);
        self.credit -= 1;
        Listener(self.outcome)
    }

    /// Ends the issuing, which makes the count exact.
    pub fn finish(self) -> Arc<Outcome> {
        // SAFETY: the pointer is from `Arc::into_raw`, and our credit keeps that reference alive.
        unsafe {
            Arc::increment_strong_count(self.outcome.as_ptr());
            Arc::from_raw(self.outcome.as_ptr())
        }
    }
}

impl Drop for Issuer {
    fn drop(&mut self) {
        // SAFETY: the credit is ours.
        unsafe { Listener::release(self.outcome, self.credit) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::fork::Process;

    #[test]
    fn an_outcome_lives_until_its_issuer_and_all_listeners_are_gone() {
        for early in 0..=3 {
            let topic = Arc::<str>::from("t");
            let mut issuer = Outcome::open(topic.clone(), 7, Process::current());
            let mut listeners: Vec<_> = (0..3).map(|_| issuer.issue()).collect();
            listeners.truncate(3 - early);
            assert_eq!(issuer.finish().listeners.count(), listeners.len() as u64);
            assert_eq!(Arc::strong_count(&topic), if early == 3 { 1 } else { 2 });
            std::thread::spawn(move || listeners.iter().for_each(|it| assert_eq!(it.partition, 7))).join().unwrap();
            assert_eq!(Arc::strong_count(&topic), 1);
        }
    }
}
