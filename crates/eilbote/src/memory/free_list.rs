//! The buffers that are not in use.
//!
//! Memory comes from the allocator in pages of one size and stays here while it is in demand. Smaller buffers are
//! halves of halves of a page, and join up again when larger ones are wanted. Freeing and allocating as sizes shift
//! would let the process grow to several times its budget, since allocators keep what each thread has freed.

use bytes::BytesMut;

pub(crate) const SMALLEST: usize = 256;
pub(super) const PAGE: usize = 64 << 10;
const CLASSES: usize = (PAGE / SMALLEST).ilog2() as usize + 1;
/// The pages beyond the budget that are kept, because compression overdraws it all the time.
const SPARE_PAGES: usize = 32;

/// A power of two of bytes.
#[derive(Default)]
#[repr(C)]
pub(super) struct Buffer {
    pub bytes: BytesMut,
    /// Where in its page it starts.
    offset: usize,
}

impl Buffer {
    /// Frees a page. Allocators keep freed blocks of this size resident, so Linux is told first that it may have them.
    pub fn give_back(mut self) {
        #[cfg(target_os = "linux")]
        {
            const SYSTEM_PAGE: usize = 4 << 10;
            let start = self.bytes.as_ptr().align_offset(SYSTEM_PAGE).min(self.bytes.len());
            let inner = &mut self.bytes[start..];
            // SAFETY: the range is whole pages within bytes that we own and never read again. On a system with larger
            // pages the call is skipped, since it would round the length up.
            #[expect(unsafe_code)]
            unsafe {
                if usize::try_from(libc::sysconf(libc::_SC_PAGESIZE)) == Ok(SYSTEM_PAGE) {
                    libc::madvise(
                        inner.as_mut_ptr().cast(),
                        inner.len() / SYSTEM_PAGE * SYSTEM_PAGE,
                        libc::MADV_DONTNEED,
                    );
                }
            }
        }
        self.bytes.clear();
    }

    fn is_front_half_of(&self, back: &Self) -> bool {
        self.offset.is_multiple_of(2 * self.bytes.len()) && self.bytes.as_ptr_range().end == back.bytes.as_ptr()
    }
}

pub(super) struct FreeList {
    /// By size. The last buffer of each is the one most likely still in a cache.
    free: [Vec<Buffer>; CLASSES],
    pages: usize,
    page_limit: usize,
    returned_since_joining: usize,
}

fn class(size: usize) -> usize {
    (size / SMALLEST).ilog2() as usize
}

impl FreeList {
    pub fn new(limit: usize) -> Self {
        Self { free: Default::default(), pages: 0, page_limit: limit.div_ceil(PAGE), returned_since_joining: 0 }
    }

    pub fn set_limit(&mut self, limit: usize) {
        self.page_limit = limit.div_ceil(PAGE);
    }

    /// A buffer of `size` bytes, or a smaller one if that saves going beyond the limit.
    pub fn take(&mut self, size: usize) -> Buffer {
        let found = self.cut(size).or_else(|| (self.pages >= self.page_limit).then(|| self.scrape(size))?);
        found.unwrap_or_else(|| {
            self.pages += 1;
            self.halve_down(Buffer { bytes: BytesMut::zeroed(PAGE), offset: 0 }, size)
        })
    }

    pub fn put(&mut self, buffer: Buffer) {
        match buffer.bytes.len() {
            0 => {}
            PAGE if self.pages > self.page_limit + SPARE_PAGES => self.pages -= 1,
            size => {
                self.returned_since_joining += 1;
                self.free[class(size)].push(buffer);
            }
        }
    }

    /// Takes out up to `most` unused pages, as far as there are more than `needed` bytes' worth of pages in all.
    pub fn take_surplus(&mut self, needed: usize, most: usize) -> Vec<Buffer> {
        let surplus = self.pages.saturating_sub(needed.div_ceil(PAGE)).min(most);
        if surplus > self.free[CLASSES - 1].len() && self.returned_since_joining > 0 {
            self.join();
        }
        let whole = &mut self.free[CLASSES - 1];
        let pages = whole.split_off(whole.len().saturating_sub(surplus));
        self.pages -= pages.len();
        if !pages.is_empty() {
            self.free.iter_mut().for_each(Vec::shrink_to_fit);
        }
        pages
    }

    pub fn has_pages(&self) -> bool {
        self.pages > 0
    }

    fn cut(&mut self, size: usize) -> Option<Buffer> {
        let buffer = self.free[class(size)..].iter_mut().find_map(Vec::pop)?;
        Some(self.halve_down(buffer, size))
    }

    fn halve_down(&mut self, mut buffer: Buffer, size: usize) -> Buffer {
        while buffer.bytes.len() > size {
            let half = buffer.bytes.len() / 2;
            self.free[class(half)].push(Buffer { bytes: buffer.bytes.split_off(half), offset: buffer.offset + half });
        }
        buffer
    }

    /// Makes the most of buffers that are all too small.
    fn scrape(&mut self, size: usize) -> Option<Buffer> {
        // Joining looks at every free buffer, so it waits until a good part of them is new.
        if 2 * self.returned_since_joining > self.free.iter().map(Vec::len).sum() {
            self.join();
        }
        self.cut(size).or_else(|| self.free.iter_mut().rev().find_map(Vec::pop))
    }

    fn join(&mut self) {
        self.returned_since_joining = 0;
        for class in 0..CLASSES - 1 {
            let mut halves = std::mem::take(&mut self.free[class]);
            halves.sort_unstable_by_key(|buffer| buffer.bytes.as_ptr());
            for back in halves {
                match self.free[class].pop_if(|front| front.is_front_half_of(&back)) {
                    Some(mut front) => {
                        front.bytes.unsplit(back.bytes);
                        self.free[class + 1].push(front);
                    }
                    None => self.free[class].push(back),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shifting_sizes_reuse_the_same_pages_and_never_overlap() {
        let (mut free_list, mut random, limit) = (FreeList::new(8 * PAGE), fastrand::Rng::with_seed(1), 8 * PAGE);
        let (mut held, mut used) = (Vec::<(Buffer, u8)>::new(), 0);
        for round in 0..20_000 {
            let size = SMALLEST << random.usize(..=round / 500 % CLASSES);
            while used + size > limit {
                let (buffer, mark) = held.swap_remove(random.usize(..held.len()));
                assert_eq!([buffer.bytes[0], buffer.bytes[buffer.bytes.len() - 1]], [mark; 2]);
                used -= buffer.bytes.len();
                free_list.put(buffer);
            }
            let mut buffer = free_list.take(size);
            assert!(buffer.bytes.len() <= size);
            used += buffer.bytes.len();
            buffer.bytes.fill(round as u8);
            held.push((buffer, round as u8));
        }
        assert_eq!(free_list.pages, 8);
        held.into_iter().for_each(|(buffer, _)| free_list.put(buffer));
        free_list.join();
        assert_eq!(free_list.free[CLASSES - 1].len(), 8);
    }
}
