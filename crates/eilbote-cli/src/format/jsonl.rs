//! JSON Lines: each line is checked and sent as it is.

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::{Bad, Decoded, Decoder, is_blank, record, require_utf8, without_bom};
use crate::input::Piece;

pub struct JsonLines {
    key_field: Option<KeyField>,
    key: Vec<u8>,
}

struct KeyField {
    name: String,
    /// The members that lead to it, outermost first.
    path: Vec<String>,
}

/// What a line holds at the key's place.
#[derive(Clone, Copy)]
enum Found {
    Nothing,
    Null,
    Key,
    Several,
}

impl JsonLines {
    /// `key_field` is a member's name or, if it starts with a slash, a JSON Pointer through nested objects.
    pub fn new(key_field: Option<&str>) -> Self {
        let path = |name: &str| match name.strip_prefix('/') {
            Some(pointer) => pointer.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect(),
            None => vec![name.to_owned()],
        };
        Self { key_field: key_field.map(|name| KeyField { name: name.to_owned(), path: path(name) }), key: Vec::new() }
    }
}

impl Decoder for JsonLines {
    fn decode<'a>(&'a mut self, piece: Piece<'a>) -> Result<Decoded<'a>, Bad> {
        let line = without_bom(piece.content);
        if is_blank(line) {
            return Ok(Decoded::Empty);
        }
        require_utf8(line).map_err(Bad::Piece)?;
        let mut json = Jiter::new(line);
        let Some(field) = &self.key_field else {
            json.next_skip().and_then(|()| json.finish()).map_err(not_json)?;
            return Ok(record(None, Some(line)));
        };
        let found = find_key(&mut json, &field.path, &mut self.key).map_err(not_json)?;
        json.finish().map_err(not_json)?;
        match found {
            Found::Key => Ok(record(Some(&self.key), Some(line))),
            Found::Null => Ok(record(None, Some(line))),
            Found::Nothing => Err(Bad::Piece(format!("the key field {:?} is missing", field.name))),
            Found::Several => Err(Bad::Piece(format!("the key field {:?} is there more than once", field.name))),
        }
    }
}

/// Reads one value, and copies what `path` leads to into `key`: a string without its quotes, all else as written.
fn find_key(json: &mut Jiter<'_>, path: &[String], key: &mut Vec<u8>) -> Result<Found, JiterError> {
    let peek = json.peek()?;
    let Some((wanted, deeper)) = path.split_first() else { return copy_key(json, peek, key) };
    if peek != Peek::Object {
        return json.known_skip(peek).map(|()| Found::Nothing);
    }
    let mut found = Found::Nothing;
    let mut name = json.known_object()?;
    while let Some(is_wanted) = name.map(|name| name == wanted) {
        match (is_wanted, found) {
            (false, _) => json.next_skip()?,
            (true, Found::Nothing) => found = find_key(json, deeper, key)?,
            (true, _) => found = json.next_skip().map(|()| Found::Several)?,
        }
        name = json.next_key()?;
    }
    Ok(found)
}

fn copy_key(json: &mut Jiter<'_>, peek: Peek, key: &mut Vec<u8>) -> Result<Found, JiterError> {
    key.clear();
    match peek {
        Peek::Null => return json.known_null().map(|()| Found::Null),
        Peek::String => key.extend_from_slice(json.known_str()?.as_bytes()),
        _ => {
            let start = json.current_index();
            json.known_skip(peek)?;
            key.extend_from_slice(json.slice_to_current(start));
        }
    }
    Ok(Found::Key)
}

#[cold]
fn not_json(error: JiterError) -> Bad {
    use JsonErrorType::{EofWhileParsingList, EofWhileParsingObject, EofWhileParsingValue};
    let hint = match error.error_type {
        JiterErrorType::JsonError(EofWhileParsingList | EofWhileParsingObject | EofWhileParsingValue) => {
            "; if it goes on over several lines, pass --whole, or put each record on one line with `jq -c`"
        }
        _ => "",
    };
    Bad::Piece(format!("not one whole JSON value: {} at byte {}{hint}", error.error_type, error.index + 1))
}
