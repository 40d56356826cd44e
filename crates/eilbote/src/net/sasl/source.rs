//! Getting a token from wherever the configuration says. It blocks, so it has a thread of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, SystemTime};

use base64::prelude::*;

use super::failed;
use crate::Token;
use crate::config::file;
use crate::config::sasl::TokenSource;
use crate::error::Result;
use crate::util::blocking::block_on;

/// Whoever renews a token's file does not tell us, so it is read again this soon.
const FILE_LIFETIME: Duration = Duration::from_secs(10);
const HOUR: Duration = Duration::from_secs(3600);

pub(super) fn fetch(source: &TokenSource) -> Result<Token> {
    let token = catch_unwind(AssertUnwindSafe(|| ask(source)))
        .unwrap_or_else(|_| Err(failed("the token provider panicked")))?;
    // Anything else could end the token's field and begin another.
    if token.value.0.is_empty() || !token.value.0.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(failed("the token is empty, or holds a space or a character outside ASCII's printable ones"));
    }
    Ok(token)
}

fn ask(source: &TokenSource) -> Result<Token> {
    match source {
        TokenSource::Provider(provider) => {
            block_on(provider.call()).map_err(|cause| failed("the token provider failed").caused_by(Some(cause)))
        }
        TokenSource::Fixed(token) => Ok(Token::new(&token.0, HOUR)),
        TokenSource::File(path) => Ok(Token::new(file::read_text(path)?.trim(), FILE_LIFETIME)),
        TokenSource::Unsecured(principal) => Ok(unsigned(principal)),
        #[cfg(feature = "oidc")]
        TokenSource::Oidc(oidc) => super::oidc::fetch(oidc),
        #[cfg(feature = "msk-iam")]
        TokenSource::MskIam(msk) => super::msk::fetch(msk),
        #[cfg(not(all(feature = "oidc", feature = "msk-iam")))]
        _ => Err(failed("this build lacks the feature for this kind of token")),
    }
}

/// A JWT without a signature, as Kafka's default validator takes it.
fn unsigned(principal: &str) -> Token {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let subject: String = principal.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
    let claims = format!(r#"{{"sub":"{subject}","iat":{now},"exp":{}}}"#, now + HOUR.as_secs());
    let [header, claims] = [r#"{"alg":"none"}"#, &claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
    Token::new(format!("{header}.{claims}."), HOUR)
}
