//! The members or columns that become a record's key, timestamp and headers.

use eilbote::envelope::RawHeaders;

use super::time::TimeReader;
use super::{Entry, entry, quoted};

/// What the command line asks for.
pub struct Picks {
    pub key: Option<String>,
    pub timestamp: Option<String>,
    pub times: TimeReader,
    pub headers: Vec<HeaderField>,
}

#[derive(Debug, Clone)]
pub struct HeaderField {
    header: String,
    field: String,
}

impl HeaderField {
    /// `FIELD` or `HEADER=FIELD`.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let last_step = |field: &str| field.rsplit('/').next().filter(|_| field.starts_with('/')).map(String::from);
        let (header, field) = match text.split_once('=') {
            Some((header, field)) => (header.to_owned(), field),
            None => (last_step(text).unwrap_or_else(|| text.to_owned()), text),
        };
        if header.is_empty() { Err("expected FIELD or HEADER=FIELD") } else { Ok(Self { header, field: field.into() }) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Key,
    Timestamp,
    Header,
}

/// One of the fields that are asked for.
pub struct Pick<'o> {
    pub role: Role,
    pub field: &'o str,
    header: &'o str,
}

impl std::fmt::Display for Pick<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let role = match self.role {
            Role::Key => "key",
            Role::Timestamp => "timestamp",
            Role::Header => "header",
        };
        write!(f, "the {role} field {:?}", self.field)
    }
}

/// The start and the end of a text in [`Picker::texts`].
type Span = (usize, usize);

/// Collects the fields of one record at a time.
pub struct Picker<'o> {
    pub picks: Vec<Pick<'o>>,
    times: &'o TimeReader,
    texts: Vec<u8>,
    headers: Vec<(Span, Option<Span>)>,
}

impl<'o> Picker<'o> {
    pub fn new(asked: &'o Picks) -> Self {
        let single = |role, field: &'o Option<String>| Some(Pick { role, field: field.as_deref()?, header: "" });
        let headers = asked.headers.iter().map(|it| Pick { role: Role::Header, field: &it.field, header: &it.header });
        let picks = single(Role::Key, &asked.key).into_iter().chain(single(Role::Timestamp, &asked.timestamp));
        Self { picks: picks.chain(headers).collect(), times: &asked.times, texts: Vec::new(), headers: Vec::new() }
    }

    /// A record of `value`. `text_of` gets each pick with its index, and appends its text or returns false for null.
    #[inline(always)]
    pub fn entry<'a>(
        &'a mut self,
        value: &'a [u8],
        mut text_of: impl FnMut(usize, &Pick<'_>, &mut Vec<u8>) -> Result<bool, String>,
    ) -> Result<Entry<'a>, String> {
        let Self { picks, times, texts, headers } = self;
        texts.clear();
        headers.clear();
        let (mut key, mut timestamp) = (None, None);
        for (index, pick) in picks.iter().enumerate() {
            let start = texts.len();
            let span = text_of(index, pick, texts)?.then_some((start, texts.len()));
            match pick.role {
                Role::Key => key = span,
                Role::Timestamp if span.is_none() => return Err(format!("{pick} is null")),
                Role::Timestamp => {
                    let text = &texts[start..];
                    timestamp = Some(times.read(text).map_err(|cause| format!("{pick} is {}, {cause}", quoted(text)))?);
                }
                Role::Header => {
                    let start = texts.len();
                    texts.extend_from_slice(pick.header.as_bytes());
                    headers.push(((start, texts.len()), span));
                }
            }
        }
        let mut entry = entry(key.map(|(start, end)| &texts[start..end]), Some(value));
        (entry.timestamp, entry.headers) = (timestamp, RawHeaders::new(texts, headers));
        Ok(entry)
    }
}
