//! A record's headers.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::iter::FusedIterator;
use std::ops::Range;

use crate::IntoNullableBytes;

const INLINE: usize = 3;

type Borrowed<'a> = (&'a str, Option<&'a [u8]>);
type Header<'a> = (Cow<'a, str>, Option<Cow<'a, [u8]>>);

/// A record's headers: names with values, in order. Up to three borrowed ones need no allocation.
///
/// ```
/// # use eilbote::{Headers, Record};
/// let incoming = Headers::from([("source", Some("web")), ("retry", None)]);
/// let mut record = Record::to("orders");
/// record.headers.extend(incoming.iter().filter(|(name, _)| *name != "retry"));
/// assert_eq!(record.headers.len(), 1);
/// ```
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
    /// Adds a header behind the others. A value of `None` is null.
    #[inline(always)]
    pub fn push(&mut self, name: impl Into<Cow<'a, str>>, value: impl IntoNullableBytes<'a>) {
        self.push_nullable(name.into(), value.into_nullable_bytes());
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
            Store::Inline(len @ 1, [_, free, _]) | Store::Inline(len @ 2, [_, _, free]) => {
                (*len, *free) = (*len + 1, header)
            }
            _ => self.spill().push(widen(header)),
        }
    }

    /// [`push_nullable`](Self::push_nullable) by value. Where no reference to the headers is taken, a chain of these
    /// compiles to plain stores, without copies in between.
    #[inline(always)]
    pub(super) fn with(self, name: Cow<'a, str>, value: Option<Cow<'a, [u8]>>) -> Self {
        #[inline(never)]
        fn pushed<'a>(mut headers: Headers<'a>, (name, value): Header<'a>) -> Headers<'a> {
            headers.push_nullable(name, value);
            headers
        }
        let new = match (name, value) {
            (Cow::Borrowed(name), Some(Cow::Borrowed(value))) => (name, Some(value)),
            other => return pushed(self, other),
        };
        match self.0 {
            Store::Empty => Self(Store::Inline(1, [new; INLINE])),
            Store::Inline(1, [first, ..]) => Self(Store::Inline(2, [first, new, new])),
            Store::Inline(2, [first, second, _]) => Self(Store::Inline(3, [first, second, new])),
            full => pushed(Self(full), widen(new)),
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
        self.iter().rfind(|header| header.0 == name)?.1
    }

    /// Each name and value; `None` is null.
    #[inline(always)]
    pub fn iter(&self) -> HeaderIter<'_> {
        let (inline, spilled): (&[_], &[_]) = match &self.0 {
            Store::Empty => (&[], &[]),
            Store::Inline(len, headers) => (&headers[..usize::from(*len).min(INLINE)], &[]),
            Store::Spilled(headers) => (&[], headers),
        };
        HeaderIter { inline, spilled, indexes: 0..inline.len() + spilled.len() }
    }

    /// How many headers there are.
    pub fn len(&self) -> usize {
        self.iter().len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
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

impl Hash for Headers<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.len().hash(state);
        self.iter().for_each(|header| header.hash(state));
    }
}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl<'a, N: Into<Cow<'a, str>>, V: IntoNullableBytes<'a>> Extend<(N, V)> for Headers<'a> {
    fn extend<I: IntoIterator<Item = (N, V)>>(&mut self, headers: I) {
        headers.into_iter().for_each(|(name, value)| self.push(name, value));
    }
}

impl<'a, N: Into<Cow<'a, str>>, V: IntoNullableBytes<'a>> FromIterator<(N, V)> for Headers<'a> {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(headers: I) -> Self {
        let mut collected = Self::default();
        collected.extend(headers);
        collected
    }
}

impl<'a, N: Into<Cow<'a, str>>, V: IntoNullableBytes<'a>, const LEN: usize> From<[(N, V); LEN]> for Headers<'a> {
    fn from(headers: [(N, V); LEN]) -> Self {
        Self::from_iter(headers)
    }
}

impl<'a> IntoIterator for Headers<'a> {
    type Item = (Cow<'a, str>, Option<Cow<'a, [u8]>>);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(mut self) -> Self::IntoIter {
        std::mem::take(self.spill()).into_iter()
    }
}

impl<'h> IntoIterator for &'h Headers<'_> {
    type Item = (&'h str, Option<&'h [u8]>);
    type IntoIter = HeaderIter<'h>;

    fn into_iter(self) -> HeaderIter<'h> {
        self.iter()
    }
}

/// The names and values of [`Headers`], in order; `None` is null.
#[derive(Debug, Clone)]
pub struct HeaderIter<'h> {
    /// At most one of these two has any headers.
    inline: &'h [Borrowed<'h>],
    spilled: &'h [Header<'h>],
    indexes: Range<usize>,
}

impl<'h> HeaderIter<'h> {
    #[inline(always)]
    fn at(&self, index: usize) -> Borrowed<'h> {
        let spilled = self.spilled;
        self.inline.get(index).copied().unwrap_or_else(|| (&*spilled[index].0, spilled[index].1.as_deref()))
    }
}

impl<'h> Iterator for HeaderIter<'h> {
    type Item = (&'h str, Option<&'h [u8]>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let index = self.indexes.next()?;
        Some(self.at(index))
    }

    #[inline(always)]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indexes.size_hint()
    }
}

impl DoubleEndedIterator for HeaderIter<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.indexes.next_back().map(|index| self.at(index))
    }
}

impl ExactSizeIterator for HeaderIter<'_> {}

impl FusedIterator for HeaderIter<'_> {}
