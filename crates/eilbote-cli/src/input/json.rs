//! Finding the records in JSON: the items of an array, or one document after another.
//!
//! This only counts brackets, so that it can stop and go on at any byte. The decoder parses each complete record.

use eilbote::envelope::json::find_end_of_string;

use super::framing::{BOM, Cut};

/// How far the search has come. It scans each byte once, however the input arrives.
#[derive(Debug, Default, Clone, Copy)]
pub struct Scan {
    expects: Expected,
    scanned: usize,
    /// Where the record starts, once it has.
    start: Option<usize>,
    depth: usize,
    in_string: bool,
}

/// What may stand between two records.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum Expected {
    #[default]
    Document,
    FirstItem,
    Item,
    Comma,
}

impl Scan {
    /// Finds the record at the front of `bytes`, if all of it is there.
    pub fn cut(&mut self, bytes: &[u8], has_ended: bool) -> Result<Option<Cut>, &'static str> {
        if self.start.is_none() {
            self.start = self.find_start(bytes, has_ended)?;
        }
        let Some(start) = self.start else {
            return if has_ended && self.expects != Expected::Document { Err(CUT_OFF) } else { Ok(None) };
        };
        let end = match bytes[start] {
            b'{' | b'[' | b'"' => self.find_closing(bytes),
            _ => self
                .find_end_of_word(bytes)
                .or((has_ended && self.expects == Expected::Document).then_some(bytes.len())),
        };
        let Some(end) = end else { return if has_ended { Err(CUT_OFF) } else { Ok(None) } };
        let expects = if self.expects == Expected::Document { Expected::Document } else { Expected::Comma };
        *self = Self { expects, ..Self::default() };
        Ok(Some(Cut { start, content: end, end }))
    }

    /// Gives up the bytes that were scanned and belong to no record, and returns their number.
    pub fn release(&mut self) -> usize {
        if self.start.is_none() { std::mem::take(&mut self.scanned) } else { 0 }
    }

    fn find_start(&mut self, bytes: &[u8], has_ended: bool) -> Result<Option<usize>, &'static str> {
        use Expected::*;
        while let Some(&byte) = bytes.get(self.scanned) {
            let rest = &bytes[self.scanned..];
            self.expects = match (self.expects, byte) {
                (same, b' ' | b'\t' | b'\r' | b'\n') => same,
                (Document, 0xef) if rest.starts_with(BOM) => {
                    self.scanned += BOM.len() - 1;
                    Document
                }
                (Document, 0xef) if rest.len() < BOM.len() && !has_ended => return Ok(None),
                (Document, b'[') => FirstItem,
                (FirstItem | Comma, b']') => Document,
                (Comma, b',') => Item,
                (Comma, _) => return Err("not JSON: a comma or the end of the array should follow the record before"),
                (Item, b']') => return Err("not JSON: the array ends in a comma"),
                (_, b',' | b']' | b'}') => {
                    return Err("not JSON: a comma or a closing bracket stands in place of a record");
                }
                _ => return Ok(Some(self.scanned)),
            };
            self.scanned += 1;
        }
        Ok(None)
    }

    fn find_closing(&mut self, bytes: &[u8]) -> Option<usize> {
        let (mut at, mut depth, mut in_string) = (self.scanned, self.depth, self.in_string);
        while at < bytes.len() {
            if in_string {
                in_string = !find_end_of_string(bytes, &mut at);
            } else {
                match bytes[at] {
                    b'"' => in_string = true,
                    b'{' | b'[' => depth += 1,
                    b'}' | b']' => depth -= 1,
                    _ => {}
                }
                at += 1;
            }
            if depth == 0 && !in_string {
                return Some(at);
            }
        }
        (self.scanned, self.depth, self.in_string) = (at, depth, in_string);
        None
    }

    fn find_end_of_word(&mut self, bytes: &[u8]) -> Option<usize> {
        let from = std::mem::replace(&mut self.scanned, bytes.len());
        bytes[from..].iter().position(|byte| b" \t\r\n,]".contains(byte)).map(|len| from + len)
    }
}

const CUT_OFF: &str = "the JSON is cut off, or a bracket or quote is never closed";
