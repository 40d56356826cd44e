//! A record's headers.

use std::borrow::Cow;
use std::fmt;

use crate::IntoBytes;

const INLINE: usize = 3;

type Borrowed<'a> = (&'a str, Option<&'a [u8]>);
type Header<'a> = (Cow<'a, str>, Option<Cow<'a, [u8]>>);

/// A record's headers: names with values, in order. Up to three borrowed ones need no allocation.
#[derive(Clone, Default)]
pub struct Headers<'a>(Store<'a>);

/// Only references are kept inline, so that a record stays cheap to move and to drop. A small-vector crate would also
/// make it invariant in its lifetime.
#[derive(Clone, Default)]
enum Store<'a> {
    #[default]
    Empty,
    Inline(u8, [Borrowed<'a>; INLINE]),
    Spilled(Vec<Header<'a>>),
}

impl<'a> Headers<'a> {
    /// Adds a header behind the others.
    #[inline(always)]
    pub fn push(&mut self, name: impl Into<Cow<'a, str>>, value: impl IntoBytes<'a>) {
        self.push_nullable(name.into(), Some(value.into_bytes()));
    }

    #[inline(always)]
    pub(crate) fn push_nullable(&mut self, name: Cow<'a, str>, value: Option<Cow<'a, [u8]>>) {
        let header = match (name, value) {
            (Cow::Borrowed(name), None) => (name, None),
            (Cow::Borrowed(name), Some(Cow::Borrowed(value))) => (name, Some(value)),
            owned => return self.spill().push(owned),
        };
        match &mut self.0 {
            Store::Empty => self.0 = Store::Inline(1, [header; INLINE]),
            Store::Inline(len, headers) if usize::from(*len) < INLINE => {
                headers[usize::from(*len)] = header;
                *len += 1;
            }
            _ => self.spill().push(widen(header)),
        }
    }

    fn spill(&mut self) -> &mut Vec<Header<'a>> {
        loop {
            match self.0 {
                Store::Empty => self.0 = Store::Spilled(Vec::new()),
                Store::Inline(len, headers) => {
                    let mut spilled = Vec::with_capacity(2 * INLINE);
                    spilled.extend(headers.into_iter().take(len.into()).map(widen));
                    self.0 = Store::Spilled(spilled);
                }
                Store::Spilled(ref mut headers) => return headers,
            }
        }
    }

    /// Removes every header called `name`.
    pub fn remove(&mut self, name: &str) {
        if self.iter().any(|header| header.0 == name) {
            self.spill().retain(|header| header.0 != name);
        }
    }

    /// The value of the last header called `name`, unless it is null.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.iter().filter(|header| header.0 == name).last()?.1
    }

    /// Each name and value; `None` is null.
    #[inline(always)]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, Option<&[u8]>)> + Clone {
        let (inline, spilled): (&[_], &[_]) = match &self.0 {
            Store::Empty => (&[], &[]),
            Store::Inline(len, headers) => (&headers[..usize::from(*len).min(INLINE)], &[]),
            Store::Spilled(headers) => (&[], headers),
        };
        (0..inline.len() + spilled.len()).map(move |index| {
            inline.get(index).copied().unwrap_or_else(|| (&*spilled[index].0, spilled[index].1.as_deref()))
        })
    }

    #[inline(always)]
    pub(crate) fn reborrow(&self) -> Headers<'_> {
        Headers(match self.0 {
            Store::Empty => Store::Empty,
            Store::Inline(len, headers) => Store::Inline(len, headers),
            Store::Spilled(_) => Store::Spilled(self.iter().map(widen).collect()),
        })
    }

    pub(crate) fn to_static(&self) -> Headers<'static> {
        let own = |(name, value): Borrowed<'_>| (name.to_owned().into(), value.map(|value| value.to_owned().into()));
        Headers(Store::Spilled(self.iter().map(own).collect()))
    }
}

fn widen((name, value): Borrowed<'_>) -> Header<'_> {
    (name.into(), value.map(Cow::Borrowed))
}

impl PartialEq for Headers<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Headers<'_> {}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
