//! JSON strings, escaped, unescaped and skipped eight bytes at a time.

const WORD: usize = 8;

/// Up to eight bytes from the front of `bytes`, and how many of them need no escape.
#[inline(always)]
fn plain_prefix(bytes: &[u8]) -> ([u8; WORD], usize) {
    const ONES: u64 = u64::from_le_bytes([1; WORD]);
    // The padding counts as a control character, which ends the prefix.
    let chunk = bytes.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|i| *bytes.get(i).unwrap_or(&0)));
    let word = u64::from_le_bytes(chunk);
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
    let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let special = (below(word, 0x20) | equal(b'"') | equal(b'\\')) & (ONES * 0x80);
    (chunk, special.trailing_zeros() as usize / 8)
}

/// Where the bytes of a string go.
pub(super) trait Output {
    fn put(&mut self, bytes: &[u8]);
    /// Appends the first `len` bytes of `word`.
    fn put_prefix(&mut self, word: [u8; WORD], len: usize);
}

impl Output for Vec<u8> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    /// Copying a whole word and cutting it back is cheaper than a copy of varying length.
    #[inline(always)]
    fn put_prefix(&mut self, word: [u8; WORD], len: usize) {
        let start = self.len();
        self.extend_from_slice(&word);
        self.truncate(start + len);
    }
}

/// The output for a string that is only skipped.
pub(super) struct Discard;

impl Output for Discard {
    #[inline(always)]
    fn put(&mut self, _: &[u8]) {}

    #[inline(always)]
    fn put_prefix(&mut self, _: [u8; WORD], _: usize) {}
}

/// Moves bytes from `input` to `out` up to the first quote, backslash or control character, and takes that one.
#[inline(always)]
pub(super) fn take_plain(input: &mut &[u8], out: &mut impl Output) -> Option<u8> {
    loop {
        let (word, plain) = plain_prefix(input);
        if plain < WORD {
            out.put_prefix(word, plain);
            *input = &input[plain..];
            return input.split_off_first().copied();
        }
        out.put(&word);
        *input = &input[WORD..];
    }
}

/// Appends `text` as a JSON string, quotes included.
#[inline]
pub fn put_string(out: &mut Vec<u8>, text: &str) {
    out.push(b'"');
    put_escaped(out, text.as_bytes());
    out.push(b'"');
}

/// Appends `text` as it would stand between the quotes of a JSON string.
#[inline]
pub fn put_escaped(out: &mut Vec<u8>, mut text: &[u8]) {
    while let Some(special) = take_plain(&mut text, out) {
        match special {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', special]),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            _ => {
                let low = b"0123456789abcdef"[usize::from(special & 15)];
                out.extend_from_slice(&[b'\\', b'u', b'0', b'0', b'0' + (special >> 4), low]);
            }
        }
    }
}

/// Moves `at` from inside a string to behind its closing quote, and returns whether `bytes` hold that quote.
///
/// This is for input that arrives in parts: it checks nothing, and can be called again with more bytes. If `bytes` end
/// in a backslash, `at` ends up one beyond them, which skips the escaped byte.
#[inline(always)]
pub fn find_end_of_string(bytes: &[u8], at: &mut usize) -> bool {
    while let Some(mut rest) = bytes.get(*at..).filter(|rest| !rest.is_empty()) {
        let special = take_plain(&mut rest, &mut Discard);
        *at = bytes.len() - rest.len();
        match special {
            Some(b'"') => return true,
            Some(b'\\') => *at += 1,
            _ => {}
        }
    }
    false
}

#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(super) enum StringError {
    #[error("a string has no closing quote")]
    Unclosed,
    #[error("a string has an invalid escape")]
    Escape,
    #[error("a string has a control character that is not escaped")]
    ControlCharacter,
}

/// Unescapes a string whose opening quote was taken, and takes the closing one. Bytes that are not UTF-8 pass.
#[inline(always)]
pub(super) fn take_string(input: &mut &[u8], out: &mut impl Output) -> Result<(), StringError> {
    loop {
        match take_plain(input, out) {
            Some(b'"') => return Ok(()),
            Some(b'\\') => take_escape(input, out)?,
            Some(_) => return Err(StringError::ControlCharacter),
            None => return Err(StringError::Unclosed),
        }
    }
}

#[inline(always)]
fn take_escape(input: &mut &[u8], out: &mut impl Output) -> Result<(), StringError> {
    match take_byte(input)? {
        byte @ (b'"' | b'\\' | b'/') => out.put(&[byte]),
        b'b' => out.put(&[8]),
        b'f' => out.put(&[12]),
        b'n' => out.put(b"\n"),
        b'r' => out.put(b"\r"),
        b't' => out.put(b"\t"),
        b'u' => out.put(take_character(input)?.encode_utf8(&mut [0; 4]).as_bytes()),
        _ => return Err(StringError::Escape),
    }
    Ok(())
}

/// Takes what follows `\u`: one UTF-16 code unit, or a surrogate pair.
#[inline(always)]
fn take_character(input: &mut &[u8]) -> Result<char, StringError> {
    let first = take_code_unit(input)?;
    let character = match first {
        0xd800..0xdc00 if take_byte(input)? == b'\\' && take_byte(input)? == b'u' => {
            char::decode_utf16([first, take_code_unit(input)?]).next().and_then(Result::ok)
        }
        _ => char::from_u32(first.into()),
    };
    character.ok_or(StringError::Escape)
}

#[inline(always)]
fn take_code_unit(input: &mut &[u8]) -> Result<u16, StringError> {
    let mut unit = 0;
    for _ in 0..4 {
        unit = unit << 4 | char::from(take_byte(input)?).to_digit(16).ok_or(StringError::Escape)? as u16;
    }
    Ok(unit)
}

#[inline(always)]
fn take_byte(input: &mut &[u8]) -> Result<u8, StringError> {
    input.split_off_first().copied().ok_or(StringError::Unclosed)
}
