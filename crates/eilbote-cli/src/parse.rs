//! Values of flags.

use std::time::Duration;

use eilbote_wire::topic;

/// Bytes, under a name that keeps clap from taking them for a list of flags.
pub type Delimiter = Box<[u8]>;

pub fn topic(name: &str) -> Result<String, &'static str> {
    if topic::is_valid_name(name) { Ok(name.to_owned()) } else { Err(topic::NAME_RULE) }
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e6).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected seconds, from 0.001 to 1000000")
}

/// A number of bytes, perhaps with a unit.
pub fn bytes(text: &str) -> Result<u64, &'static str> {
    const UNITS: [(&str, u64); 10] = [
        ("", 1),
        ("B", 1),
        ("kB", 1000),
        ("MB", 1000_u64.pow(2)),
        ("GB", 1000_u64.pow(3)),
        ("TB", 1000_u64.pow(4)),
        ("KiB", 1 << 10),
        ("MiB", 1 << 20),
        ("GiB", 1 << 30),
        ("TiB", 1 << 40),
    ];
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let factor = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()));
    let bytes = factor.zip(number.parse::<u64>().ok()).and_then(|((_, factor), number)| number.checked_mul(*factor));
    bytes.filter(|bytes| *bytes > 0).ok_or("expected a size such as 1000000, 500MB or 4GiB")
}

/// Text with kcat's escapes.
pub fn delimiter(text: &str) -> Result<Delimiter, &'static str> {
    const ESCAPES: &str = r"the escapes are \n, \r, \t, \0, \\ and \xNN";
    let mut rest = text.as_bytes();
    let mut bytes = Vec::new();
    while let Some(&byte) = rest.split_off_first() {
        bytes.push(match (byte, if byte == b'\\' { rest.split_off_first() } else { None }) {
            (_, None | Some(b'\\')) => byte,
            (_, Some(b'n')) => b'\n',
            (_, Some(b'r')) => b'\r',
            (_, Some(b't')) => b'\t',
            (_, Some(b'0')) => 0,
            (_, Some(b'x')) => rest.split_off(..2).and_then(|digits| hex::decode(digits).ok()).ok_or(ESCAPES)?[0],
            _ => return Err(ESCAPES),
        });
    }
    if bytes.is_empty() { Err("a delimiter cannot be empty") } else { Ok(bytes.into()) }
}

/// `NAME=VALUE`, or `NAME` for a null value.
pub fn header(text: &str) -> Result<(String, Option<String>), String> {
    match (text.split_once('='), text.split_once(':')) {
        (Some((name, value)), _) if !name.contains(": ") => Ok((name.into(), Some(value.into()))),
        (_, Some((name, value))) => {
            Err(format!("a header is written with =, as in -H '{name}={}'", value.trim_start()))
        }
        _ => Ok((text.into(), None)),
    }
}

pub fn encoding(name: &str) -> Result<&'static encoding_rs::Encoding, &'static str> {
    let found = encoding_rs::Encoding::for_label_no_replacement(name.as_bytes());
    found.ok_or("expected a name such as windows-1252, iso-8859-2, utf-16le, shift_jis or gb18030")
}

/// Records per second.
pub fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (0.001..=1e12).contains(rate)).ok_or("expected records per second, from 0.001 up")
}

pub fn csv_delimiter(text: &str) -> Result<u8, &'static str> {
    match *delimiter(if text == "tab" { "\t" } else { text })? {
        [byte @ ..128] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("expected one ASCII character, other than a quote or a line end"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delimiters_know_escapes_and_refuse_others() {
        assert_eq!(*delimiter(r"a\r\n\t\0\\\xfF|\").unwrap(), *b"a\r\n\t\0\\\xff|\\");
        for bad in ["", r"\q", r"\x1", r"\xzz"] {
            assert!(delimiter(bad).is_err(), "{bad}");
        }
    }
}
