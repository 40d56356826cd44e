//! What the first bytes of an input tell about it.

use std::io;

use encoding_rs::Encoding;

use super::framing::without_bom;
use super::unpack::Packing;

const PACKED: [(&[u8], Packing); 7] = [
    (b"\x1f\x8b\x08", Packing::Gzip),
    (b"\x28\xb5\x2f\xfd", Packing::Zstd),
    // pzstd starts with a frame that decoders skip.
    (b"\x50\x2a\x4d\x18", Packing::Zstd),
    (b"\xfd7zXZ\0", Packing::Xz),
    (b"\x04\x22\x4d\x18", Packing::Lz4),
    // A `?` is the size of a block. Text may start with the letters, so the first block's mark, or the end's, counts too.
    (b"BZh?1AY&SY", Packing::Bzip2),
    (b"BZh?\x17\x72\x45\x38\x50\x90", Packing::Bzip2),
];

const TABLE: &str = "export its rows as CSV or JSON Lines";
const ARCHIVE: &str = "unpack it first";
const OTHER: &str = "it has no lines";

/// Files that are no text: how they start, what they are, and what to do.
const BINARY: [(&[u8], &str, &str); 24] = [
    (b"PAR1", "a Parquet file", TABLE),
    (b"PARE", "an encrypted Parquet file", TABLE),
    (b"ORC", "an ORC file", TABLE),
    (b"Obj\x01", "an Avro container file", TABLE),
    (b"ARROW1", "an Arrow file", TABLE),
    (b"\xff\xff\xff\xff", "an Arrow stream", TABLE),
    (b"SEQ\x06", "a Hadoop sequence file", TABLE),
    (b"SQLite format 3\0", "an SQLite database", TABLE),
    (b"PGDMP", "a PostgreSQL dump", TABLE),
    (b"PGCOPY\n\xff", "in PostgreSQL's binary format", TABLE),
    (b"\xd0\xcf\x11\xe0", "an Office document", TABLE),
    (b"PK\x03\x04", "a zip archive or a workbook", "unpack or export it first"),
    (b"7z\xbc\xaf", "a 7-Zip archive", ARCHIVE),
    (b"Rar!\x1a", "a RAR archive", ARCHIVE),
    (b"\xff\x06\0\0sNaPpY", "packed with Snappy", ARCHIVE),
    (b"\x1f\x9d", "packed with compress", ARCHIVE),
    (b"\x02\x21\x4c\x18", "packed in lz4's legacy format", ARCHIVE),
    (b"\x5d\0\0", "packed with lzma", ARCHIVE),
    (b"\x78\x9c", "packed with zlib", ARCHIVE),
    (b"\x78\xda", "packed with zlib", ARCHIVE),
    (b"%PDF-", "a PDF document", OTHER),
    (b"\x89PNG", "a PNG image", OTHER),
    (b"\xff\xd8\xff", "a JPEG image", OTHER),
    (b"GIF8", "a GIF image", OTHER),
];

const UTF32_MARKS: [&[u8]; 2] = [b"\xff\xfe\0\0", b"\0\0\xfe\xff"];
const UTF16_MARKS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];

/// Only a client's settings have lines that start like these.
const CONNECTION_KEYS: [&str; 6] =
    ["bootstrap.servers", "metadata.broker.list", "security.protocol", "sasl.", "ssl.", "basic.auth."];

/// Whether `head` and `signature` are the same as far as both go.
fn agrees(head: &[u8], signature: &[u8]) -> bool {
    head.iter().zip(signature).all(|(byte, wanted)| byte == wanted || *wanted == b'?' && byte.is_ascii_digit())
}

/// Whether further bytes could complete a signature.
pub fn is_undecided(head: &[u8]) -> bool {
    let marks = UTF32_MARKS.into_iter().chain(UTF16_MARKS);
    let mut signatures = PACKED.iter().map(|row| row.0).chain(BINARY.iter().map(|row| row.0)).chain(marks);
    signatures.any(|signature| head.len() < signature.len() && agrees(head, signature))
}

pub fn packing(head: &[u8]) -> Option<Packing> {
    PACKED.iter().find(|(signature, _)| head.len() >= signature.len() && agrees(head, signature)).map(|row| row.1)
}

/// The kind of UTF-16 that a byte-order mark names.
pub fn utf16(head: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_bom(head).filter(|(_, len)| *len == 2).map(|(encoding, _)| encoding)
}

/// Refuses what would be cut into nonsense, and what should not be sent at all.
pub fn require_text(head: &[u8]) -> io::Result<()> {
    refuse_binary(head)?;
    let text = String::from_utf8_lossy(without_bom(head));
    let cause = if let Some(name) = unmarked_utf16(head) {
        format!(
            r"the input looks like UTF-16 without a byte-order mark; pass --encoding {name}, or -D '\n' if it is binary"
        )
    } else if is_noise(head) {
        r"the input is no text; unpack it first, or pass --whole, or -D '\n' to cut it at each LF byte".into()
    } else if is_settings(&text) {
        "it holds a Kafka client's settings, and perhaps a password; to connect with them, put -F in front of it; \
         -D '\\n' sends them to the topic"
            .into()
    } else if text.lines().any(|line| line.starts_with("-----BEGIN ") && line.ends_with("PRIVATE KEY-----")) {
        "it holds a private key; pass --whole if it is really meant for the topic".into()
    } else {
        return Ok(());
    };
    Err(io::Error::other(cause))
}

pub fn refuse_binary(head: &[u8]) -> io::Result<()> {
    // A word may start like a signature, as ORCID does.
    let is_binary = || head.iter().any(is_control);
    let is_distinct = |signature: &[u8]| signature.iter().any(|byte| !byte.is_ascii_alphanumeric()) || is_binary();
    let listed = BINARY.iter().find(|(signature, ..)| head.starts_with(signature) && is_distinct(signature));
    let (kind, advice) = match listed {
        Some(&(_, kind, advice)) => (kind, advice),
        None if head.get(257..262) == Some(b"ustar") && is_binary() => ("a tar archive", ARCHIVE),
        None if packing(head).is_some() => ("packed twice", ARCHIVE),
        None if UTF32_MARKS.iter().any(|mark| head.starts_with(mark)) => ("UTF-32", "save it as UTF-8"),
        None => return Ok(()),
    };
    Err(io::Error::other(format!("the input is {kind}; {advice}, or pass --whole to send it as one record")))
}

/// Not those that text has: white space, escape and the separators of records.
fn is_control(byte: &u8) -> bool {
    matches!(byte, ..9 | 14..27)
}

/// Text may use a few control bytes as separators. Packed and encrypted data has them all.
fn is_noise(head: &[u8]) -> bool {
    let controls = head.iter().filter(|byte| is_control(byte)).fold(0_u32, |seen, byte| seen | 1 << byte);
    controls.count_ones() >= 8 && str::from_utf8(head).is_err_and(|error| error.error_len().is_some())
}

/// UTF-16 spells ASCII with a zero in every other byte.
fn unmarked_utf16(head: &[u8]) -> Option<&'static str> {
    let pairs = head.as_chunks::<2>().0;
    let pairs = &pairs[..pairs.len().min(100)];
    let is_ascii = |text: u8, zero: u8| zero == 0 && (text.is_ascii_graphic() || text.is_ascii_whitespace());
    let mostly = |count: usize| count >= 2 && count * 4 >= pairs.len() * 3 && utf16(head).is_none();
    let little = pairs.iter().filter(|[first, second]| is_ascii(*first, *second)).count();
    let big = pairs.iter().filter(|[first, second]| is_ascii(*second, *first)).count();
    mostly(little).then_some("utf-16le").or(mostly(big).then_some("utf-16be"))
}

/// A log may quote settings, so the first line must be one too.
fn is_settings(text: &str) -> bool {
    fn key_of(line: &str) -> Option<&str> {
        let key = line.split_once(['=', ':'])?.0.trim_end();
        let is_name = key.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        (is_name && key.starts_with(|c: char| c.is_ascii_alphabetic())).then_some(key)
    }
    let is_comment = |line: &&str| line.is_empty() || line.starts_with(['#', '!']);
    let mut keys = text.lines().map(str::trim).filter(|line| !is_comment(line)).map(key_of).peekable();
    keys.peek().is_some_and(Option::is_some)
        && keys.flatten().any(|key| CONNECTION_KEYS.iter().any(|start| key.to_ascii_lowercase().starts_with(start)))
}
