//! A pull parser for JSON that is all in memory.

use std::fmt::Display;

use super::string::{Discard, Output, StringError, take_plain, take_string};

/// How many arrays and objects [`Parser::skip_value`] allows inside each other.
const MAX_DEPTH: usize = 256;

/// Why the input is not the JSON that was expected. It is boxed so that a `Result` of it fits a register.
#[derive(Debug, thiserror::Error)]
#[error("{} at byte {}", .0.cause, .0.position + 1)]
pub struct SyntaxError(Box<Details>);

#[derive(Debug)]
struct Details {
    cause: String,
    position: usize,
    is_truncated: bool,
}

impl SyntaxError {
    #[cold]
    fn new(cause: impl Display, position: usize, is_truncated: bool) -> Self {
        Self(Box::new(Details { cause: cause.to_string(), position, is_truncated }))
    }

    /// Whether the input only ended too early, so that more of it could make it valid.
    pub fn is_truncated(&self) -> bool {
        self.0.is_truncated
    }
}

type Result<T, E = SyntaxError> = std::result::Result<T, E>;

/// Takes tokens and values off the front of its input. Each method skips the white space in front of what it takes.
#[derive(Debug, Clone, Copy)]
pub struct Parser<'a> {
    rest: &'a [u8],
    input_len: usize,
}

impl<'a> Parser<'a> {
    /// A parser at the start of `input`.
    #[inline(always)]
    pub fn new(input: &'a [u8]) -> Self {
        Self { rest: input, input_len: input.len() }
    }

    /// How many bytes were taken.
    #[inline(always)]
    pub fn position(&self) -> usize {
        self.input_len - self.rest.len()
    }

    /// The first byte of the next token.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.rest.first()? {
                byte if byte > b' ' => return Some(byte),
                b' ' | b'\t' | b'\r' | b'\n' => self.rest = &self.rest[1..],
                byte => return Some(byte),
            }
        }
    }

    /// Takes `token` if it comes next.
    #[inline(always)]
    pub fn eat(&mut self, token: &str) -> bool {
        self.peek();
        self.rest.strip_prefix(token.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    /// Takes `token`, which must come next.
    #[inline(always)]
    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.error(format_args!("expected `{token}`"))) }
    }

    /// Checks that only white space is left.
    #[inline(always)]
    pub fn finish(&mut self) -> Result<()> {
        if self.peek().is_none() { Ok(()) } else { Err(self.error("the text goes on after the value")) }
    }

    /// Calls `item` for each item of an array or object whose opening bracket was taken, and takes `close`.
    #[inline(always)]
    pub fn list<E: From<SyntaxError>>(
        &mut self,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.peek() != Some(close) {
            loop {
                item(self)?;
                if !self.eat(",") {
                    break;
                }
            }
        }
        Ok(self.close(close)?)
    }

    #[inline(always)]
    fn close(&mut self, bracket: u8) -> Result<()> {
        if self.peek() != Some(bracket) {
            return Err(self.error(if bracket == b'}' { "expected `,` or `}`" } else { "expected `,` or `]`" }));
        }
        self.rest = &self.rest[1..];
        Ok(())
    }

    /// Takes a string, and appends its unescaped bytes to `out`.
    #[inline]
    pub fn string_into(&mut self, out: &mut Vec<u8>) -> Result<()> {
        // Locals stay in registers, where fields would be stored and loaded again around every byte written.
        let (mut parser, mut bytes) = (*self, std::mem::take(out));
        let taken = parser.take_string(&mut bytes);
        (*self, *out) = (parser, bytes);
        taken
    }

    /// Takes a string, and returns its unescaped bytes. They are copied to `scratch` only if there is an escape.
    #[inline(always)]
    pub fn string<'s>(&mut self, scratch: &'s mut Vec<u8>) -> Result<&'s [u8]>
    where
        'a: 's,
    {
        let mut ahead = *self;
        ahead.open_string()?;
        let text = ahead.rest;
        if take_plain(&mut ahead.rest, &mut Discard) == Some(b'"') {
            *self = ahead;
            return Ok(&text[..text.len() - ahead.rest.len() - 1]);
        }
        scratch.clear();
        self.string_into(scratch).map(|()| &scratch[..])
    }

    #[inline(always)]
    fn open_string(&mut self) -> Result<()> {
        if self.eat("\"") { Ok(()) } else { Err(self.error("expected a string")) }
    }

    #[inline(always)]
    fn take_string(&mut self, out: &mut impl Output) -> Result<()> {
        self.open_string()?;
        match take_string(&mut self.rest, out) {
            Ok(()) => Ok(()),
            Err(error @ StringError::Unclosed) => Err(SyntaxError::new(error, self.input_len, true)),
            // The byte at fault was taken.
            Err(error) => Err(SyntaxError::new(error, self.position() - 1, false)),
        }
    }

    /// Takes a whole number that fits an `i64`. After `None`, the parser may be anywhere in the value.
    #[inline]
    pub fn integer(&mut self) -> Option<i64> {
        let sign = if self.eat("-") { -1 } else { 1 };
        let digits = self.digits().ok().filter(|digits| digits.len() <= 19)?;
        let number = i64::try_from(digits.iter().fold(0, |number, digit| number * 10 + u64::from(digit - b'0')));
        number.ok().filter(|_| !matches!(self.rest.first(), Some(b'.' | b'e' | b'E'))).map(|number| sign * number)
    }

    /// Takes one value of any kind, and checks its syntax.
    #[inline(always)]
    pub fn skip_value(&mut self) -> Result<()> {
        if matches!(self.peek(), Some(b'{' | b'[')) { self.skip_array_or_object() } else { self.skip_scalar() }
    }

    /// A loop instead of recursion, so that the parser's state stays in registers.
    fn skip_array_or_object(&mut self) -> Result<()> {
        let mut parser = *self;
        // The closing brackets that are still to come, outermost first.
        let (mut brackets, mut depth) = ([0; MAX_DEPTH], 0);
        loop {
            let is_at_first_item = match parser.peek() {
                Some(b'{' | b'[') if depth == MAX_DEPTH => return Err(parser.error("it is nested too deeply")),
                Some(open @ (b'{' | b'[')) => {
                    let close = if open == b'{' { b'}' } else { b']' };
                    (brackets[depth], depth, parser.rest) = (close, depth + 1, &parser.rest[1..]);
                    parser.peek() != Some(close)
                }
                _ => parser.skip_scalar().map(|()| false)?,
            };
            while !is_at_first_item && !parser.eat(",") {
                depth -= 1;
                parser.close(brackets[depth])?;
                if depth == 0 {
                    *self = parser;
                    return Ok(());
                }
            }
            if brackets[depth - 1] == b'}' {
                parser.take_string(&mut Discard)?;
                parser.expect(":")?;
            }
        }
    }

    #[inline(always)]
    fn skip_scalar(&mut self) -> Result<()> {
        match self.peek() {
            Some(b'"') => self.take_string(&mut Discard),
            Some(b'-' | b'0'..=b'9') => self.skip_number(),
            _ if self.eat("null") || self.eat("true") || self.eat("false") => Ok(()),
            _ => {
                let is_truncated = ["null", "true", "false"].iter().any(|word| word.as_bytes().starts_with(self.rest));
                Err(SyntaxError::new("expected a value", self.position(), is_truncated))
            }
        }
    }

    #[inline(always)]
    fn skip_number(&mut self) -> Result<()> {
        self.eat_byte(|byte| byte == b'-');
        // No digit may follow a leading zero. If one does, the caller refuses it as the next token.
        if !self.eat_byte(|byte| byte == b'0') {
            self.digits()?;
        }
        if self.eat_byte(|byte| byte == b'.') {
            self.digits()?;
        }
        if self.eat_byte(|byte| matches!(byte, b'e' | b'E')) {
            self.eat_byte(|byte| matches!(byte, b'+' | b'-'));
            self.digits()?;
        }
        Ok(())
    }

    /// Takes the very next byte if it is `wanted`, without skipping white space.
    #[inline(always)]
    fn eat_byte(&mut self, wanted: impl Fn(u8) -> bool) -> bool {
        self.rest.split_first().filter(|(byte, _)| wanted(**byte)).map(|(_, rest)| self.rest = rest).is_some()
    }

    /// Takes one digit or more.
    #[inline(always)]
    fn digits(&mut self) -> Result<&'a [u8]> {
        let digits;
        (digits, self.rest) = self.rest.split_at(self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        if digits.is_empty() { Err(self.error("expected a digit")) } else { Ok(digits) }
    }

    /// An error at the parser's position.
    #[inline(always)]
    pub fn error(&self, cause: impl Display) -> SyntaxError {
        SyntaxError::new(cause, self.position(), self.rest.is_empty())
    }
}
