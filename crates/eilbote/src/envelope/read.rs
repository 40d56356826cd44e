//! Reading envelopes, ours and kcat's.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;

use super::{Envelope, Invalid, RawHeader, json};

type Result<T> = std::result::Result<T, Invalid>;

/// The start and end of a string in [`Reader::strings`].
type Span = (usize, usize);

/// Reads envelopes into buffers that it keeps, so that a line costs no allocation.
#[derive(Debug, Default)]
pub struct Reader {
    strings: Vec<u8>,
    headers: Vec<(Span, Option<Span>)>,
}

impl Reader {
    /// Reads one line, with or without its line end. A member that is unknown or repeated is an error, since ignoring it could lose data.
    pub fn read(&mut self, line: &[u8]) -> Result<Envelope<'_>> {
        self.strings.clear();
        self.headers.clear();
        // Base64 is kept beside what it decodes to.
        self.strings
            .try_reserve(line.len() / 4 * 7 + 32)
            .map_err(|_| invalid("it is too long for the memory there is"))?;
        let members = Parser { rest: line, line_len: line.len(), out: self }.envelope()?;
        let strings = &self.strings[..];
        let bytes = |(start, end): Span| &strings[start..end];
        let text = |span: Option<Span>| {
            span.map(|span| str::from_utf8(bytes(span)))
                .transpose()
                .map_err(|_| invalid("a topic or error is not UTF-8"))
        };
        let narrow = |number: Option<i64>| {
            number.map(i32::try_from).transpose().map_err(|_| invalid("the partition is out of range"))
        };
        Ok(Envelope {
            topic: text(members.topic)?,
            partition: narrow(members.partition)?,
            partitions: narrow(members.partitions)?,
            offset: members.offset,
            timestamp: members.timestamp,
            key: members.key.map(bytes),
            value: members.value.map(bytes),
            headers: RawHeaders { strings, spans: &self.headers },
            error: text(members.error)?,
        })
    }
}

/// The headers of an envelope that was read, in order.
#[derive(Debug, Clone, Default)]
pub struct RawHeaders<'a> {
    strings: &'a [u8],
    spans: &'a [(Span, Option<Span>)],
}

impl<'a> RawHeaders<'a> {
    /// Headers whose names and values are the ranges of `strings` that `spans` gives, each as start and end.
    #[doc(hidden)]
    pub fn new(strings: &'a [u8], spans: &'a [(Span, Option<Span>)]) -> Self {
        Self { strings, spans }
    }
}

impl<'a> Iterator for RawHeaders<'a> {
    type Item = RawHeader<'a>;

    #[inline]
    fn next(&mut self) -> Option<RawHeader<'a>> {
        let &(name, value) = self.spans.split_off_first()?;
        let bytes = |(start, end): Span| &self.strings[start..end];
        Some((bytes(name), value.map(bytes)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.spans.len(), Some(self.spans.len()))
    }
}

impl ExactSizeIterator for RawHeaders<'_> {}

#[cold]
fn invalid(cause: impl std::fmt::Display) -> Invalid {
    Invalid(format!("not an envelope: {cause}").into())
}

#[derive(Clone, Copy)]
enum Member {
    Topic,
    Partition,
    Partitions,
    Offset,
    Timestamp,
    Key,
    Value,
    Headers,
    Error,
    /// kcat's `tstype` and `broker` say how the original was stored, and mean nothing for a copy.
    TimestampType,
    Broker,
}

#[derive(Default)]
struct Members {
    topic: Option<Span>,
    partition: Option<i64>,
    partitions: Option<i64>,
    offset: Option<i64>,
    timestamp: Option<i64>,
    key: Option<Span>,
    value: Option<Span>,
    error: Option<Span>,
}

struct Parser<'a> {
    rest: &'a [u8],
    line_len: usize,
    out: &'a mut Reader,
}

impl Parser<'_> {
    fn envelope(mut self) -> Result<Members> {
        let mut members = Members::default();
        let mut seen = 0u16;
        self.expect("{")?;
        self.list("}", |parser| {
            let member = parser.member_name()?;
            if seen & (1 << member as u16) != 0 {
                return Err(parser.error("a member is repeated"));
            }
            seen |= 1 << member as u16;
            parser.expect(":")?;
            parser.member(member, &mut members)
        })?;
        if !self.rest.trim_ascii_start().is_empty() {
            return Err(self.error("the line goes on after the object"));
        }
        if seen & (1 << Member::Value as u16) == 0 {
            return Err(invalid("\"value\" is missing; a tombstone is \"value\":null"));
        }
        Ok(members)
    }

    fn member_name(&mut self) -> Result<Member> {
        let (start, end) = self.string()?;
        Ok(match &self.out.strings[start..end] {
            b"topic" => Member::Topic,
            b"partition" => Member::Partition,
            b"partitions" => Member::Partitions,
            b"offset" => Member::Offset,
            b"timestamp" | b"ts" => Member::Timestamp,
            b"key" => Member::Key,
            b"value" | b"payload" => Member::Value,
            b"headers" => Member::Headers,
            b"error" => Member::Error,
            b"tstype" => Member::TimestampType,
            b"broker" => Member::Broker,
            other => {
                let name = String::from_utf8_lossy(&other[..other.len().min(64)]);
                return Err(invalid(format!(
                    "{name:?} is none of topic, partition, timestamp, key, value and headers"
                )));
            }
        })
    }

    fn member(&mut self, member: Member, members: &mut Members) -> Result<()> {
        if self.eat("null") {
            return Ok(());
        }
        match member {
            Member::Topic => members.topic = Some(self.string()?),
            Member::Partition => members.partition = self.number()?,
            Member::Partitions => members.partitions = self.number()?,
            Member::Offset => members.offset = self.number()?,
            Member::Timestamp => members.timestamp = self.number()?,
            Member::Key => members.key = Some(self.bytes()?),
            Member::Value => members.value = Some(self.bytes()?),
            Member::Headers => self.headers()?,
            Member::Error => members.error = Some(self.string()?),
            Member::TimestampType => _ = self.string()?,
            Member::Broker => _ = self.number()?,
        }
        Ok(())
    }

    /// We write an array of pairs. kcat writes names and values in turn, and its help shows an object.
    fn headers(&mut self) -> Result<()> {
        if self.eat("{") {
            return self.list("}", |parser| parser.header(":"));
        }
        self.expect("[")?;
        self.list("]", |parser| {
            if parser.eat("[") { parser.header(",").and_then(|()| parser.expect("]")) } else { parser.header(",") }
        })
    }

    fn header(&mut self, separator: &str) -> Result<()> {
        let name = self.bytes()?;
        self.expect(separator)?;
        let value = if self.eat("null") { None } else { Some(self.bytes()?) };
        self.out.headers.push((name, value));
        Ok(())
    }

    /// Reads items with commas between them, up to and including `close`.
    #[inline(always)]
    fn list(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.eat(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.eat(",") {
                return self.expect(close);
            }
        }
    }

    fn bytes(&mut self) -> Result<Span> {
        if self.eat("\"") {
            return self.rest_of_string();
        }
        if !(self.eat("{") && self.eat("\"base64\"") && self.eat(":")) {
            return Err(self.error("expected a string or {\"base64\":\"...\"}"));
        }
        let (start, end) = self.string()?;
        self.expect("}")?;
        let strings = &mut self.out.strings;
        strings.resize(end + base64::decoded_len_estimate(end - start), 0);
        let (encoded, decoded) = strings.split_at_mut(end);
        let len = BASE64.decode_slice(&encoded[start..], decoded).map_err(|_| self.error("the base64 is invalid"))?;
        Ok((end, end + len))
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Span> {
        self.expect("\"")?;
        self.rest_of_string()
    }

    fn rest_of_string(&mut self) -> Result<Span> {
        let start = self.out.strings.len();
        // Locals stay in registers, where fields would be stored and loaded again around every byte written.
        let (mut rest, mut strings) = (self.rest, std::mem::take(&mut self.out.strings));
        let taken = json::take_string(&mut rest, &mut strings);
        (self.rest, self.out.strings) = (rest, strings);
        taken.map(|()| (start, self.out.strings.len())).map_err(|cause| self.error(cause))
    }

    /// A whole number, or `None` for Kafka's -1.
    fn number(&mut self) -> Result<Option<i64>> {
        let negative = self.eat("-");
        let len = self.rest.iter().take(19).take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.rest.split_at(len);
        let number = i64::try_from(digits.iter().fold(0, |number, digit| number * 10 + u64::from(digit - b'0')));
        let whole = len > 0 && !matches!(rest.first(), Some(b'0'..=b'9' | b'.' | b'e' | b'E'));
        let number = match number {
            Ok(1) if whole && negative => None,
            Ok(number) if whole && !negative => Some(number),
            _ => return Err(self.error("expected a whole number from 0 up, or null")),
        };
        self.rest = rest;
        Ok(number)
    }

    /// Takes `token` if it comes next, after any white space.
    #[inline(always)]
    fn eat(&mut self, token: &str) -> bool {
        if self.rest.first().is_some_and(|&byte| byte <= b' ') {
            self.rest = self.rest.trim_ascii_start();
        }
        self.rest.strip_prefix(token.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    #[inline(always)]
    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.error(format_args!("expected `{token}`"))) }
    }

    #[cold]
    fn error(&self, cause: impl std::fmt::Display) -> Invalid {
        invalid(format!("{cause} at byte {}", self.line_len - self.rest.len() + 1))
    }
}
