//! kcat's format strings.

use super::batches::Fetched;
use crate::parse::{self, Delimiter};

const TOKENS: &str = "the tokens are %s %S %R %k %K %t %p %o %T %h and %%";

pub struct Template(Vec<Token>);

enum Token {
    Text(Delimiter),
    Value,
    ValueLength,
    BinaryValueLength,
    Key,
    KeyLength,
    Topic,
    Partition,
    Offset,
    Timestamp,
    Headers,
}

impl Template {
    pub fn parse(mut text: &str) -> Result<Self, String> {
        let mut tokens = Vec::new();
        while let Some((before, after)) = text.split_once('%') {
            tokens.extend(literal(before)?);
            let mut rest = after.chars();
            tokens.push(match rest.next() {
                Some('s') => Token::Value,
                Some('S') => Token::ValueLength,
                Some('R') => Token::BinaryValueLength,
                Some('k') => Token::Key,
                Some('K') => Token::KeyLength,
                Some('t') => Token::Topic,
                Some('p') => Token::Partition,
                Some('o') => Token::Offset,
                Some('T') => Token::Timestamp,
                Some('h') => Token::Headers,
                Some('%') => Token::Text([b'%'].into()),
                Some(other) => return Err(format!("the format string has %{other}; {TOKENS}")),
                None => return Err(format!("the format string ends in %; {TOKENS}")),
            });
            text = rest.as_str();
        }
        tokens.extend(literal(text)?);
        if tokens.iter().all(|token| matches!(token, Token::Text(_))) && !text.contains('\\') {
            return Err(format!("the format string shows nothing of a record; {TOKENS}"));
        }
        Ok(Self(tokens))
    }

    pub fn write(&self, record: &Fetched<'_>, null: &[u8], out: &mut Vec<u8>) {
        let (key, value) = (record.fields.key, record.fields.value);
        for token in &self.0 {
            match token {
                Token::Text(text) => out.extend_from_slice(text),
                Token::Value => out.extend_from_slice(or_null(value, null)),
                Token::ValueLength => put_number(length(value).into(), out),
                Token::BinaryValueLength => put_length(value, out),
                Token::Key => out.extend_from_slice(or_null(key, null)),
                Token::KeyLength => put_number(length(key).into(), out),
                Token::Topic => out.extend_from_slice(record.topic().as_bytes()),
                Token::Partition => put_number(record.partition.into(), out),
                Token::Offset => put_number(record.offset, out),
                Token::Timestamp => put_number(record.timestamp, out),
                Token::Headers => header_pieces(record).for_each(|piece| out.extend_from_slice(piece)),
            }
        }
    }

    /// At least as much as [`write`](Self::write) appends.
    pub fn size(&self, record: &Fetched<'_>) -> usize {
        const LONGEST_NUMBER: usize = 20;
        let size = |token: &Token| match token {
            Token::Text(text) => text.len(),
            Token::Value => or_null(record.fields.value, b"NULL").len(),
            Token::Key => or_null(record.fields.key, b"NULL").len(),
            Token::Topic => record.topic().len(),
            Token::Headers => header_pieces(record).map(<[u8]>::len).fold(0, usize::saturating_add),
            _ => LONGEST_NUMBER,
        };
        self.0.iter().map(size).fold(0, usize::saturating_add)
    }
}

fn literal(text: &str) -> Result<Option<Token>, String> {
    // kcat reads as many digits as there are, where we would read none or two.
    let is_long = |escape: &str| match escape.as_bytes() {
        [b'x', _, _, third, ..] => third.is_ascii_hexdigit(),
        [b'0', second, ..] => second.is_ascii_digit(),
        _ => false,
    };
    if text.split(r"\\").flat_map(|part| part.split('\\').skip(1)).any(is_long) {
        return Err(r"in the format string a digit follows \0 or \xNN; write that digit as \xNN too".into());
    }
    let bytes = (!text.is_empty()).then(|| parse::delimiter(text)).transpose();
    bytes.map(|bytes| bytes.map(Token::Text)).map_err(|problem| format!("in the format string {problem}"))
}

fn header_pieces<'a>(record: &Fetched<'a>) -> impl Iterator<Item = &'a [u8]> {
    let pieces = |(name, value): (&'a [u8], Option<&'a [u8]>)| [b",", name, b"=", value.unwrap_or(b"NULL")];
    record.fields.headers.clone().flat_map(pieces).skip(1)
}

#[inline]
pub fn or_null<'a>(bytes: Option<&'a [u8]>, null: &'a [u8]) -> &'a [u8] {
    bytes.filter(|bytes| !bytes.is_empty()).unwrap_or(null)
}

fn length(bytes: Option<&[u8]>) -> i32 {
    bytes.map_or(-1, |bytes| bytes.len() as i32)
}

pub fn put_length(bytes: Option<&[u8]>, out: &mut Vec<u8>) {
    out.extend_from_slice(&length(bytes).to_be_bytes());
}

fn put_number(number: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}
