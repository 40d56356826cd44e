//! JSON: each piece is checked, and sent as one value.

use std::ops::Range;

use eilbote::envelope::json::{Parser, SyntaxError, find_end_of_string};

use super::document::{SPREAD_JSON, opens_json};
use super::picks::{Picker, Picks};
use super::{Bad, Decoded, Decoder, is_blank, require_utf8, reset};
use crate::input::{Piece, without_bom};

const LONE_ARRAY: &str =
    "the input is one JSON array; pass --format json for a record per item, or --whole to send it as one";

/// How the values stand in the input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JsonLayout {
    /// One to a line.
    Lines,
    /// As `-D` or `--whole` says.
    Delimited,
    /// In arrays, or one after another. They are sent without their indentation.
    Free,
}

pub struct Json<'o> {
    layout: JsonLayout,
    picker: Picker<'o>,
    root: Member,
    /// For each pick.
    found: Vec<Found>,
    is_first: bool,
    compacted: Vec<u8>,
    /// Room to unescape the name of a member.
    name: Vec<u8>,
}

/// A value that is picked, or that has one in it.
#[derive(Default)]
struct Member {
    picks: Vec<usize>,
    members: Vec<(String, Member)>,
}

/// What a record holds at a pick's place.
#[derive(Clone)]
enum Found {
    Nothing,
    At(Range<usize>),
    Several,
}

impl<'o> Json<'o> {
    pub fn new(layout: JsonLayout, picks: &'o Picks) -> Self {
        let (picker, mut root) = (Picker::new(picks), Member::default());
        for (index, pick) in picker.picks.iter().enumerate() {
            path(pick.field).into_iter().fold(&mut root, Member::member).picks.push(index);
        }
        let found = vec![Found::Nothing; picker.picks.len()];
        Self { layout, picker, root, found, is_first: true, compacted: Vec::new(), name: Vec::new() }
    }

    fn check(&mut self, text: &[u8]) -> Result<(), SyntaxError> {
        let mut json = Parser::new(text);
        self.found.fill(Found::Nothing);
        self.root.read(&mut json, &mut self.found, &mut self.name)?;
        json.finish()
    }

    /// A line's neighbours may be parts of the same value, and must not pass for records.
    #[cold]
    fn not_json(&self, piece: &Piece<'_>, error: SyntaxError) -> Result<Decoded<'static>, Bad> {
        let cause = format!("not one whole JSON value: {error}");
        Err(match self.layout {
            JsonLayout::Delimited => Bad::Piece(cause),
            JsonLayout::Free => Bad::Input(cause),
            JsonLayout::Lines => match opens_json(piece) {
                None => return Ok(Decoded::Undecided),
                Some(true) => Bad::Input(SPREAD_JSON.into()),
                Some(false) => Bad::Piece(cause),
            },
        })
    }
}

impl Decoder for Json<'_> {
    fn decode<'a>(&'a mut self, piece: &Piece<'a>) -> Result<Decoded<'a>, Bad> {
        let text = without_bom(piece.content);
        if is_blank(text) {
            return Ok(Decoded::Empty);
        }
        if let Err(error) = self.check(text) {
            return self.not_json(piece, error);
        }
        if self.is_first && self.layout == JsonLayout::Lines && is_array(text) && is_blank(piece.rest()) {
            return if piece.has_ended { Err(Bad::Input(LONE_ARRAY.into())) } else { Ok(Decoded::Undecided) };
        }
        self.is_first = false;
        require_utf8(text).map_err(Bad::Piece)?;
        let value = match self.layout {
            JsonLayout::Free => {
                reset(&mut self.compacted, text.len()).map_err(Bad::Piece)?;
                compact(text, &mut self.compacted);
                &self.compacted
            }
            _ => text,
        };
        let (found, layout) = (&self.found, self.layout);
        let entry = self.picker.entry(value, |index, pick, out| match &found[index] {
            Found::At(range) => put_text(&text[range.clone()], layout, out).map_err(|error| format!("{pick}: {error}")),
            Found::Nothing => Err(format!("{pick} is missing{}", pointer_for(pick.field))),
            Found::Several => Err(format!("{pick} is there more than once")),
        });
        entry.map(Decoded::Record).map_err(Bad::Piece)
    }

    fn skip_piece(&mut self, piece: &Piece<'_>) -> Result<Option<super::Heading>, String> {
        self.is_first &= is_blank(piece.content);
        Ok(None)
    }

    fn finish(&mut self) -> Result<(), String> {
        self.is_first = true;
        Ok(())
    }
}

impl Member {
    fn member(&mut self, name: String) -> &mut Self {
        let index = self.members.iter().position(|(other, _)| *other == name).unwrap_or(self.members.len());
        if index == self.members.len() {
            self.members.push((name, Self::default()));
        }
        &mut self.members[index].1
    }

    /// Reads one value, and notes where the picks in it are.
    fn read(&self, json: &mut Parser<'_>, found: &mut [Found], scratch: &mut Vec<u8>) -> Result<(), SyntaxError> {
        // The value's range starts behind the white space, which `peek` skips.
        json.peek();
        let start = json.position();
        if !self.members.is_empty() && json.eat("{") {
            json.list(b'}', |json| {
                let name = json.string(scratch)?;
                let wanted = self.members.iter().find(|(wanted, _)| wanted.as_bytes() == name);
                json.expect(":")?;
                match wanted {
                    Some((_, member)) => member.read(json, found, scratch),
                    None => json.skip_value(),
                }
            })?;
        } else {
            json.skip_value()?;
        }
        for &pick in &self.picks {
            let is_first = matches!(found[pick], Found::Nothing);
            found[pick] = if is_first { Found::At(start..json.position()) } else { Found::Several };
        }
        Ok(())
    }
}

/// The members that lead to `field`, which is a name or, if it starts with a slash, a JSON Pointer through objects.
fn path(field: &str) -> Vec<String> {
    match field.strip_prefix('/') {
        Some(pointer) => pointer.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect(),
        None => vec![field.to_owned()],
    }
}

/// Advice for a field that is written as for `jq`.
#[cold]
fn pointer_for(field: &str) -> String {
    if field.starts_with('/') || !field.contains('.') {
        return String::new();
    }
    format!("; as a path, it is written /{}", field.trim_start_matches(['$', '.']).replace('.', "/"))
}

fn is_array(text: &[u8]) -> bool {
    text.trim_ascii_start().starts_with(b"[")
}

/// Appends a string without its quotes and all else as it is sent. Returns false for null.
#[inline]
fn put_text(value: &[u8], layout: JsonLayout, out: &mut Vec<u8>) -> Result<bool, SyntaxError> {
    match value {
        b"null" => return Ok(false),
        [b'"', text @ .., b'"'] if !text.contains(&b'\\') => out.extend_from_slice(text),
        [b'"', ..] => Parser::new(value).string_into(out)?,
        _ if layout == JsonLayout::Free => compact(value, out),
        _ => out.extend_from_slice(value),
    }
    Ok(true)
}

/// Appends valid JSON without the white space between its parts.
fn compact(json: &[u8], out: &mut Vec<u8>) {
    let (mut copied, mut at) = (0, 0);
    while let Some(&byte) = json.get(at) {
        at += 1;
        if byte == b'"' {
            find_end_of_string(json, &mut at);
        } else if byte <= b' ' {
            out.extend_from_slice(&json[copied..at - 1]);
            at += json[at..].iter().take_while(|byte| **byte <= b' ').count();
            copied = at;
        }
    }
    out.extend_from_slice(&json[copied..]);
}
