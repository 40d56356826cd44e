//! Bearer tokens, and the user's code that provides them.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use super::Secret;
use crate::BoxError;

/// A bearer token for OAUTHBEARER. `Debug` does not show it.
#[derive(Debug, Clone)]
pub struct Token {
    pub(crate) value: Secret,
    pub(crate) lifetime: Duration,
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

    pub(crate) fn call(&self) -> TokenFuture {
        self.0()
    }
}

impl fmt::Debug for TokenProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TokenProvider")
    }
}
