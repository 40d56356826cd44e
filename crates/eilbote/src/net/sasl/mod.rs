//! SASL mechanisms, without sockets.

#[cfg(feature = "msk-iam")]
mod msk;
#[cfg(feature = "oidc")]
mod oidc;
#[cfg(feature = "scram")]
mod scram;
mod source;
mod token;

use token::Tokens;

use crate::Token;
use crate::config::repeated;
use crate::config::sasl::{Sasl, TokenSource, User};
use crate::error::{Error, ErrorKind, Result};

/// What all of a client's connections log in with.
pub(crate) enum Credentials {
    Plain(User),
    #[cfg(feature = "scram")]
    Scram(scram::Scram),
    Bearer {
        source: TokenSource,
        extensions: String,
        tokens: Tokens,
    },
}

/// How far one login has come.
pub(crate) enum Exchange {
    /// The mechanism's only message is yet to go.
    Single(String),
    Sent,
    #[cfg(feature = "scram")]
    Scram(scram::Stage),
}

impl Credentials {
    pub fn new(sasl: Sasl) -> Self {
        match sasl {
            Sasl::Plain(user) => Self::Plain(user),
            #[cfg(feature = "scram")]
            Sasl::Scram(hash, user) => Self::Scram(scram::Scram::new(hash, user)),
            Sasl::Bearer { source, extensions } => {
                let extensions = extensions.iter().map(|(name, value)| format!("{name}={value}\x01")).collect();
                Self::Bearer { source, extensions, tokens: Tokens::default() }
            }
        }
    }

    pub fn mechanism(&self) -> &'static str {
        match self {
            Self::Plain(_) => "PLAIN",
            #[cfg(feature = "scram")]
            Self::Scram(scram) => scram.mechanism(),
            Self::Bearer { .. } => "OAUTHBEARER",
        }
    }

    /// Whether a login could begin with fresh credentials. If not, they are asked for.
    pub fn prepare(&mut self) -> bool {
        if let Self::Bearer { tokens, .. } = self { tokens.prepare() } else { true }
    }

    /// `None` while a token has to be waited for.
    pub fn begin(&mut self) -> Result<Option<Exchange>> {
        Ok(match self {
            Self::Plain(user) => Some(Exchange::Single(format!("\0{}\0{}", user.name, user.password.0))),
            #[cfg(feature = "scram")]
            Self::Scram(_) => Some(Exchange::Scram(scram::Stage::new()?)),
            Self::Bearer { extensions, tokens, .. } => {
                tokens.usable().map(|token| Exchange::Single(format!("n,,\x01auth=Bearer {token}\x01{extensions}\x01")))
            }
        })
    }

    /// The next message to the broker, or `None` when the login has succeeded. The first `challenge` is empty.
    pub fn answer(&mut self, exchange: &mut Exchange, challenge: &[u8]) -> Result<Option<Vec<u8>>> {
        let answer = match (self, std::mem::replace(exchange, Exchange::Sent)) {
            (_, Exchange::Single(message)) => Some(message),
            #[cfg(feature = "scram")]
            (Self::Scram(scram), Exchange::Scram(stage)) => scram.answer(stage, challenge)?.map(|(message, next)| {
                *exchange = Exchange::Scram(next);
                message
            }),
            // RFC 7628: a challenge is a refusal, and the broker gives its verdict once we have acknowledged it.
            (Self::Bearer { .. }, _) if !challenge.is_empty() => Some("\x01".into()),
            _ => None,
        };
        Ok(answer.map(Into::into))
    }

    /// The error for a broker's refusal.
    pub fn refused(&mut self, code: i16, detail: Option<&str>) -> Error {
        let by_password = |user: &User| {
            let subject = format!("the login as {} failed (check user name and password)", repeated(&user.name));
            (subject, user.password.clone())
        };
        let (subject, secret) = match self {
            Self::Plain(user) => by_password(user),
            #[cfg(feature = "scram")]
            Self::Scram(scram) => by_password(&scram.user),
            Self::Bearer { tokens, .. } => {
                let token = tokens.discard().unwrap_or_default();
                ("the token was refused (check its issuer, audience, scope and expiry)".into(), token)
            }
        };
        // Amazon MSK limits the rate of new connections by failing their logins.
        let is_passing = detail.is_some_and(|detail| detail.to_lowercase().contains("too many connects"));
        let kind = if is_passing { ErrorKind::Connection } else { ErrorKind::Authentication };
        Error::from_broker(subject, code, detail.map(|detail| secret.strike_from(detail)).as_deref()).with_kind(kind)
    }

    /// A blocking call that gets a token, if one is wanted. Its result goes to [`on_token`](Self::on_token).
    pub fn take_fetch(&mut self) -> Option<impl FnOnce() -> Result<Token> + Send + use<>> {
        let Self::Bearer { source, tokens, .. } = self else { return None };
        let source = tokens.start_fetch().then(|| source.clone())?;
        Some(move || source::fetch(&source))
    }

    pub fn on_token(&mut self, token: Result<Token>) -> Result<()> {
        if let Self::Bearer { tokens, .. } = self { tokens.finish_fetch(token) } else { Ok(()) }
    }
}

fn failed(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Authentication, message)
}
