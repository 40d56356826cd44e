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

/// Starts to fetch the second line of a lock, which would otherwise be asked for only once the first has come.
#[inline(always)]
pub(crate) fn second_line_of<T>(lock: &T) {
    to_read_at(std::ptr::from_ref(lock).cast::<u8>().wrapping_add(LINE));
}

/// Starts to fetch all of `value`, or the start of a long one. With thousands of partitions nothing is in a cache, and
/// asking for several lines at once takes no longer than asking for one.
#[inline(always)]
pub(crate) fn whole<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    (0..=size_of_val(value).min(MOST) / LINE).for_each(|line| to_read_at(start.wrapping_add(line * LINE)));
}

/// Starts to fetch a record's value, so that the wait for it overlaps with finding and locking its partition.
#[inline(always)]
pub(crate) fn value(value: &[u8]) {
    to_read_at(value.as_ptr());
    to_read_at(value.as_ptr().wrapping_add(LINE));
    to_read_at(value.as_ptr().wrapping_add(value.len().min(2 * LINE)));
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn to_read_at(address: *const u8) {
    // SAFETY: a prefetch changes no memory and never faults, whatever the address.
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code)]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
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
