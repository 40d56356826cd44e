//! Reading envelopes, ours and kcat's.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;

use super::json::{Parser, SyntaxError};
use super::{Envelope, Invalid, RawHeader};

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
        let members = self.members(&mut Parser::new(line))?;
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

#[doc(hidden)]
impl From<SyntaxError> for Invalid {
    fn from(error: SyntaxError) -> Self {
        invalid(error)
    }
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

impl Reader {
    fn members(&mut self, json: &mut Parser<'_>) -> Result<Members> {
        let mut members = Members::default();
        let mut seen = 0u16;
        json.expect("{")?;
        json.list(b'}', |json| {
            let member = self.member_name(json)?;
            if seen & (1 << member as u16) != 0 {
                return Err(json.error("a member is repeated").into());
            }
            seen |= 1 << member as u16;
            json.expect(":")?;
            self.member(json, member, &mut members)
        })?;
        json.finish()?;
        if seen & (1 << Member::Value as u16) == 0 {
            return Err(invalid("\"value\" is missing; a tombstone is \"value\":null"));
        }
        Ok(members)
    }

    fn member_name(&mut self, json: &mut Parser<'_>) -> Result<Member> {
        let (start, end) = self.string(json)?;
        Ok(match &self.strings[start..end] {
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

    fn member(&mut self, json: &mut Parser<'_>, member: Member, members: &mut Members) -> Result<()> {
        if json.eat("null") {
            return Ok(());
        }
        match member {
            Member::Topic => members.topic = Some(self.string(json)?),
            Member::Partition => members.partition = number(json)?,
            Member::Partitions => members.partitions = number(json)?,
            Member::Offset => members.offset = number(json)?,
            Member::Timestamp => members.timestamp = number(json)?,
            Member::Key => members.key = Some(self.bytes(json)?),
            Member::Value => members.value = Some(self.bytes(json)?),
            Member::Headers => self.headers(json)?,
            Member::Error => members.error = Some(self.string(json)?),
            Member::TimestampType => _ = self.string(json)?,
            Member::Broker => _ = number(json)?,
        }
        Ok(())
    }

    /// We write an array of pairs. kcat writes names and values in turn, and its help shows an object.
    fn headers(&mut self, json: &mut Parser<'_>) -> Result<()> {
        if json.eat("{") {
            return json.list(b'}', |json| self.header(json, ":"));
        }
        json.expect("[")?;
        json.list(b']', |json| {
            let is_pair = json.eat("[");
            self.header(json, ",")?;
            if is_pair { Ok(json.expect("]")?) } else { Ok(()) }
        })
    }

    fn header(&mut self, json: &mut Parser<'_>, separator: &str) -> Result<()> {
        let name = self.bytes(json)?;
        json.expect(separator)?;
        let value = if json.eat("null") { None } else { Some(self.bytes(json)?) };
        self.headers.push((name, value));
        Ok(())
    }

    fn bytes(&mut self, json: &mut Parser<'_>) -> Result<Span> {
        if json.peek() == Some(b'"') {
            return self.string(json);
        }
        if !(json.eat("{") && json.eat("\"base64\"") && json.eat(":")) {
            return Err(json.error("expected a string or {\"base64\":\"...\"}").into());
        }
        let (start, end) = self.string(json)?;
        json.expect("}")?;
        self.strings.resize(end + base64::decoded_len_estimate(end - start), 0);
        let (encoded, decoded) = self.strings.split_at_mut(end);
        let len = BASE64.decode_slice(&encoded[start..], decoded).map_err(|_| json.error("the base64 is invalid"))?;
        Ok((end, end + len))
    }

    #[inline(always)]
    fn string(&mut self, json: &mut Parser<'_>) -> Result<Span> {
        let start = self.strings.len();
        json.string_into(&mut self.strings)?;
        Ok((start, self.strings.len()))
    }
}

/// A whole number, or `None` for Kafka's -1.
fn number(json: &mut Parser<'_>) -> Result<Option<i64>> {
    let start = *json;
    match json.integer() {
        Some(-1) => Ok(None),
        number @ Some(0..) => Ok(number),
        _ => Err(start.error("expected a whole number from 0 up, or null").into()),
    }
}
