//! One record inside a batch.
//!
//! A record is a *position* (its length and its distance from the batch's first timestamp and offset) followed by
//! *fields* (key, value, headers). Only the position changes when a record moves to another batch.

use crate::{Error, Out, Result, varint};

/// The most bytes that a position takes.
pub const MAX_POSITION_LEN: usize = 21;

/// A header's name and value. The name is UTF-8 unless another client broke that rule.
pub type Header<'a> = (&'a [u8], Option<&'a [u8]>);

/// A record's key, value and headers, ready to be written.
#[derive(Debug, Clone, Copy)]
pub struct Fields<'a, H> {
    /// The key; `None` is null.
    pub key: Option<&'a [u8]>,
    /// The value; `None` is a tombstone.
    pub value: Option<&'a [u8]>,
    /// The headers, in order.
    pub headers: H,
}

impl<'a, H: ExactSizeIterator<Item = Header<'a>> + Clone> Fields<'a, H> {
    /// How many bytes [`put`](Self::put) writes.
    #[inline(always)]
    pub fn encoded_len(&self) -> usize {
        let mut len = nullable_len(self.key) + nullable_len(self.value) + varint::len(self.headers.len() as i64);
        for (name, value) in self.headers.clone() {
            len += nullable_len(Some(name)) + nullable_len(value);
        }
        len
    }

    /// Writes the fields. They belong right behind a [`Position`].
    #[inline(always)]
    pub fn put(&self, out: &mut impl Out) {
        put_nullable(out, self.key);
        put_nullable(out, self.value);
        varint::put(out, self.headers.len() as i64);
        for (name, value) in self.headers.clone() {
            put_nullable(out, Some(name));
            put_nullable(out, value);
        }
    }
}

/// A record's length, timestamp delta and offset delta, which stand in front of its fields.
#[derive(Debug, Clone, Copy)]
pub struct Position {
    /// The record's timestamp less the batch's base timestamp.
    pub timestamp_delta: i64,
    /// The record's index in its batch.
    pub offset_delta: i32,
    /// The length of the fields that follow.
    pub fields_len: usize,
}

impl Position {
    #[inline(always)]
    fn inner_len(&self) -> usize {
        1 + varint::len(self.timestamp_delta) + varint::len(self.offset_delta.into()) + self.fields_len
    }

    /// The length of the whole record: position and fields.
    #[inline(always)]
    pub fn record_len(&self) -> usize {
        varint::len(self.inner_len() as i64) + self.inner_len()
    }

    /// Writes the position.
    #[inline(always)]
    pub fn put(&self, out: &mut impl Out) {
        varint::put(out, self.inner_len() as i64);
        out.put(&[0]);
        varint::put(out, self.timestamp_delta);
        varint::put(out, self.offset_delta.into());
    }
}

#[inline(always)]
fn nullable_len(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| varint::len(bytes.len() as i64) + bytes.len())
}

#[inline(always)]
fn put_nullable(out: &mut impl Out, bytes: Option<&[u8]>) {
    match bytes {
        Some(bytes) => {
            varint::put(out, bytes.len() as i64);
            out.put(bytes);
        }
        None => varint::put(out, -1),
    }
}

#[inline(always)]
fn take_nullable<'a>(input: &mut &'a [u8]) -> Result<Option<&'a [u8]>> {
    match varint::take(input)? {
        -1 => Ok(None),
        len => match usize::try_from(len).ok().and_then(|len| input.split_off(..len)) {
            Some(bytes) => Ok(Some(bytes)),
            None => Err(Error::Truncated),
        },
    }
}

#[inline(always)]
fn take_header<'a>(input: &mut &'a [u8]) -> Result<Header<'a>> {
    let name = take_nullable(input)?.ok_or(Error::Malformed("a header's name is null"))?;
    Ok((name, take_nullable(input)?))
}

/// A record that was read and checked, borrowing from its batch.
#[derive(Debug, Clone)]
pub struct RecordView<'a> {
    /// Where it stands in its batch.
    pub position: Position,
    /// Its key, value and headers.
    pub fields: Fields<'a, Headers<'a>>,
}

impl<'a> RecordView<'a> {
    /// Takes one record off the front of `input`.
    #[inline(always)]
    pub fn take(input: &mut &'a [u8]) -> Result<Self> {
        let Some(rest) = &mut take_nullable(input)? else {
            return Err(Error::Malformed("a record's length is negative"));
        };
        let Some(_attributes) = rest.split_off_first() else { return Err(Error::Truncated) };
        let timestamp_delta = varint::take(rest)?;
        let offset_delta = varint::take(rest)?.try_into().map_err(|_| Error::Malformed("an offset is out of range"))?;
        let position = Position { timestamp_delta, offset_delta, fields_len: rest.len() };
        let (key, value) = (take_nullable(rest)?, take_nullable(rest)?);
        let left = varint::take(rest)?.try_into().map_err(|_| Error::Malformed("a header count is negative"))?;
        let headers = Headers { bytes: rest, left };
        for _ in 0..left {
            take_header(rest)?;
        }
        if !rest.is_empty() {
            return Err(Error::Malformed("a record is longer than its fields"));
        }
        Ok(Self { position, fields: Fields { key, value, headers } })
    }
}

/// The headers of a [`RecordView`], in order.
#[derive(Debug, Clone)]
pub struct Headers<'a> {
    bytes: &'a [u8],
    left: usize,
}

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    fn next(&mut self) -> Option<Header<'a>> {
        self.left = self.left.checked_sub(1)?;
        take_header(&mut self.bytes).ok()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Headers<'_> {}

/// The records in uncompressed bytes. It ends after its first error.
#[derive(Debug, Clone)]
pub struct Records<'a>(pub &'a [u8]);

impl<'a> Iterator for Records<'a> {
    type Item = Result<RecordView<'a>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        (!self.0.is_empty()).then(|| RecordView::take(&mut self.0).inspect_err(|_| self.0 = &[]))
    }
}
