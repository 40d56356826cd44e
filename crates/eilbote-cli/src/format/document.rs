//! Telling one document that goes on over several lines from lines that each are a record.

use eilbote::envelope::json::Parser;

use super::is_blank;
use crate::input::{Piece, without_bom};

/// Lines that are one value for this long do not fit together by chance.
const CONVINCING: usize = 64 << 10;

pub const SPREAD_JSON: &str = "a JSON value starts here and goes on over several lines; \
    pass --format json for a record per document or array item, or --whole for one per file";

/// Whether `line` opens a JSON value that later lines go on with, as opposed to one that was cut off.
/// `None` if that takes more input.
pub fn opens_json(line: &Piece<'_>) -> Option<bool> {
    let is_open = matches!(line.content.trim_ascii_start().first(), Some(b'{' | b'['))
        && Parser::new(line.content).skip_value().is_err_and(|error| error.is_truncated());
    if !is_open {
        return Some(false);
    }
    let text = without_bom(line.ahead);
    let mut later_lines = line.rest().split(|byte| *byte == b'\n').filter(|later| !is_blank(later));
    // A record of its own starts at the margin, and with neither a member's name nor a closing bracket.
    let is_continued = later_lines.next().is_some_and(|next| b" \t\"]},".contains(&next[0]));
    match Parser::new(text).skip_value() {
        _ if is_continued || line.content.trim_ascii() == b"[" && !is_blank(line.rest()) => Some(true),
        Ok(()) => Some(true),
        Err(error) if !error.is_truncated() => Some(false),
        Err(_) if line.rest().len() > CONVINCING => Some(true),
        Err(_) => line.has_ended.then(|| later_lines.next().is_some()),
    }
}

/// Whether `line` declares an XML document, and does not hold all of it.
pub fn opens_xml(line: &[u8]) -> bool {
    let Some(rest) = line.strip_prefix(b"<?xml ") else { return false };
    let mut tags = rest.split(|byte| *byte == b'<').skip(1).skip_while(|tag| matches!(tag, [b'?' | b'!', ..]));
    let Some(root) = tags.next() else { return true };
    let name = root.split(|byte| b" \t>".contains(byte)).next().unwrap_or_default();
    let closes = |tag: &[u8]| tag.strip_prefix(b"/").is_some_and(|tag| tag.starts_with(name));
    !root.trim_ascii_end().ends_with(b"/>") && !tags.any(closes)
}
