//! JSON strings, escaped and unescaped eight bytes at a time.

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

/// Moves bytes from `input` to `out` up to the first quote, backslash or control character, and takes that one.
#[inline(always)]
fn move_plain(input: &mut &[u8], out: &mut Vec<u8>) -> Option<u8> {
    loop {
        let (chunk, plain) = plain_prefix(input);
        // Copying a whole word and cutting it back is cheaper than a copy of varying length.
        let len = out.len();
        out.extend_from_slice(&chunk);
        if plain < WORD {
            out.truncate(len + plain);
            *input = &input[plain..];
            return input.split_off_first().copied();
        }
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
    while let Some(special) = move_plain(&mut text, out) {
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

/// Unescapes a string whose opening quote was taken, and takes the closing one. Bytes that are not UTF-8 pass.
#[inline(always)]
pub(super) fn take_string(input: &mut &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
    loop {
        match move_plain(input, out) {
            Some(b'"') => return Ok(()),
            Some(b'\\') => take_escape(input, out).ok_or("a string has an invalid escape")?,
            Some(_) => return Err("a string has a control character that is not escaped"),
            None => return Err("a string has no closing quote"),
        }
    }
}

#[inline(always)]
fn take_escape(input: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
    match *input.split_off_first()? {
        byte @ (b'"' | b'\\' | b'/') => out.push(byte),
        b'b' => out.push(8),
        b'f' => out.push(12),
        b'n' => out.push(b'\n'),
        b'r' => out.push(b'\r'),
        b't' => out.push(b'\t'),
        b'u' => out.extend_from_slice(take_character(input)?.encode_utf8(&mut [0; 4]).as_bytes()),
        _ => return None,
    }
    Some(())
}

#[inline(always)]
fn take_character(input: &mut &[u8]) -> Option<char> {
    let first = take_code_unit(input)?;
    char::from_u32(first.into()).or_else(|| {
        *input = input.strip_prefix(b"\\u")?;
        char::decode_utf16([first, take_code_unit(input)?]).next()?.ok()
    })
}

#[inline(always)]
fn take_code_unit(input: &mut &[u8]) -> Option<u16> {
    input.split_off(..4)?.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}
