//! Bearer tokens and the user's source of them.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use crate::config::Secret;
use crate::error::BoxError;

/// A bearer token for OAUTHBEARER. `Debug` does not show it.
#[derive(Debug, Clone)]
pub struct Token {
    pub(super) value: Secret,
    pub(super) lifetime: Duration,
}

impl Token {
    /// A token that is valid for `lifetime` from now.
    pub fn new(value: impl Into<String>, lifetime: Duration) -> Self {
        Self { value: Secret(value.into()), lifetime }
    }
}

type TokenFuture = Pin<Box<dyn Future<Output = Result<Token, BoxError>>>>;

#[derive(Clone)]
pub(crate) struct TokenProvider(Arc<dyn Fn() -> TokenFuture + Send + Sync>);

impl TokenProvider {
    pub fn new<F>(provider: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Token, BoxError>> + 'static,
    {
        Self(Arc::new(move || Box::pin(provider())))
    }
}

impl fmt::Debug for TokenProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TokenProvider")
    }
}
