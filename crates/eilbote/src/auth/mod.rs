//! SASL mechanisms, without sockets.

mod token;

pub use token::Token;
pub(crate) use token::TokenProvider;
