//! A record's headers.

use std::borrow::Cow;
use std::fmt;

use crate::IntoBytes;

const INLINE: usize = 3;

type Header<'a> = (Cow<'a, str>, Option<Cow<'a, [u8]>>);

const UNUSED: Header<'static> = (Cow::Borrowed(""), None);

/// A record's headers: names with values, in order. The first three need no allocation.
#[derive(Clone, Default)]
pub struct Headers<'a>(Store<'a>);

/// A small-vector crate would make `Record` invariant in its lifetime, or picky about the order of drops.
#[derive(Clone, Default)]
enum Store<'a> {
    #[default]
    Empty,
    Inline(usize, [Header<'a>; INLINE]),
    Spilled(Vec<Header<'a>>),
}

impl<'a> Headers<'a> {
    /// Adds a header behind the others.
    #[inline]
    pub fn push(&mut self, name: impl Into<Cow<'a, str>>, value: impl IntoBytes<'a>) {
        self.push_nullable(name.into(), Some(value.into_bytes()));
    }

    #[inline]
    pub(crate) fn push_nullable(&mut self, name: Cow<'a, str>, value: Option<Cow<'a, [u8]>>) {
        match &mut self.0 {
            Store::Empty => self.0 = Store::Inline(1, [(name, value), UNUSED, UNUSED]),
            Store::Inline(len @ ..INLINE, headers) => {
                headers[*len] = (name, value);
                *len += 1;
            }
            _ => self.spill().push((name, value)),
        }
    }

    fn spill(&mut self) -> &mut Vec<Header<'a>> {
        loop {
            match self.0 {
                Store::Empty => self.0 = Store::Spilled(Vec::new()),
                Store::Inline(len, ref mut headers) => {
                    self.0 = Store::Spilled(headers[..len].iter_mut().map(std::mem::take).collect());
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
        self.as_slice().iter().rfind(|header| header.0 == name)?.1.as_deref()
    }

    /// Each name and value; `None` is null.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, Option<&[u8]>)> + Clone {
        self.as_slice().iter().map(|(name, value)| (&**name, value.as_deref()))
    }

    #[inline]
    fn as_slice(&self) -> &[Header<'a>] {
        match &self.0 {
            Store::Empty => &[],
            Store::Inline(len, headers) => &headers[..*len],
            Store::Spilled(headers) => headers,
        }
    }

    pub(crate) fn to_static(&self) -> Headers<'static> {
        let mut owned = Headers::default();
        for (name, value) in self.iter() {
            owned.push_nullable(name.to_owned().into(), value.map(|value| value.to_owned().into()));
        }
        owned
    }
}

impl PartialEq for Headers<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.as_slice() == other.as_slice()
    }
}

impl Eq for Headers<'_> {}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_slice().fmt(f)
    }
}
