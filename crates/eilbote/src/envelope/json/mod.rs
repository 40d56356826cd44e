//! JSON's syntax, for envelopes and for the `eilbote` command's JSON formats. This is not part of the stable API.
//!
//! kcat puts binary data into strings as it is, and JSON libraries refuse to unescape such strings. So this code works
//! on bytes, and leaves it to the caller to require UTF-8.

mod parser;
mod string;
#[cfg(all(test, not(loom)))]
mod tests;

pub use parser::{Parser, SyntaxError};
pub use string::{find_end_of_string, put_escaped, put_string};
