//! Fetching a batch's next cache lines before they are written.
//!
//! A recycled buffer was last read by the sender's core, which has to give up each line before a caller can write it,
//! and the caller's next atomic operation waits for that. Asking ahead triples the rate of small records where cores
//! share no cache.

const LINE: usize = 64;
/// How far ahead of the writing the fetching runs.
const LEAD: usize = 4 * LINE;
/// Within longer copies the processor fetches ahead by itself.
const MOST: usize = 32 * LINE;

pub(crate) fn start_of(buffer: &[u8]) {
    lines(buffer.as_ptr(), buffer.len().min(2 * LEAD));
}

/// Gets ready for another record like the one that goes into `room`.
#[inline(always)]
pub(crate) fn behind(room: &[u8]) {
    lines(room.as_ptr_range().end.wrapping_add(LEAD), room.len().min(MOST));
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn lines(start: *const u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..len.div_ceil(LINE) {
        let address = start.wrapping_add(line * LINE);
        // SAFETY: a prefetch changes no memory and never faults, whatever the address; older processors ignore it.
        #[expect(unsafe_code)]
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        }
    }
}
