//! OAuth's client-credentials grant (RFC 6749, 4.4).

use std::time::Duration;

use base64::prelude::*;
use serde_json::Value;
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::failed;
use crate::Token;
use crate::config::sasl::Oidc;
use crate::error::{Error, ErrorKind, Result};
use crate::net::tls;

const MAX_ANSWER: u64 = 1 << 20;
/// For a server that does not say.
const DEFAULT_LIFETIME_SECONDS: u64 = 60;

pub(super) fn fetch(oidc: &Oidc) -> Result<Token> {
    // A query may hold a key.
    let subject = format!("the token endpoint {}", oidc.url.split('?').next().unwrap_or_default());
    let (status, body) = post(&agent(oidc)?, oidc).map_err(|cause| {
        let is_tls = matches!(&cause, ureq::Error::Io(io) if io.get_ref().is_some_and(|it| it.is::<rustls::Error>()));
        let (kind, advice) =
            if is_tls { (ErrorKind::Tls, " (check https.ca.location)") } else { (ErrorKind::Connection, "") };
        Error::new(kind, format!("{subject} cannot be reached{advice}")).caused_by(Some(cause))
    })?;
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    let lifetime = &answer["expires_in"];
    let lifetime = lifetime.as_u64().or_else(|| lifetime.as_str()?.parse().ok()).unwrap_or(DEFAULT_LIFETIME_SECONDS);
    // Only these two fields are repeated, because the rest of an answer may hold a secret.
    let reason: String = ["error", "error_description"]
        .iter()
        .filter_map(|name| answer[name].as_str())
        .flat_map(|text| [": ", text])
        .collect();
    let reason = oidc.client_secret.strike_from(&reason);
    match (status, answer["access_token"].as_str()) {
        (200..300, Some(token)) => Ok(Token::new(token, Duration::from_secs(lifetime))),
        (200..300, None) => Err(failed(format!("{subject} answered without an access_token; check the URL"))),
        (408 | 429 | 500.., _) => {
            Err(Error::new(ErrorKind::Connection, format!("{subject} answered {status}{reason}")))
        }
        _ => Err(failed(format!(
            "{subject} answered {status}{reason}; check the URL and the client's id, secret and scope"
        ))),
    }
}

fn agent(oidc: &Oidc) -> Result<Agent> {
    let config = (Agent::config_builder().timeout_connect(Some(oidc.connect_timeout)))
        .timeout_recv_response(Some(oidc.read_timeout))
        .timeout_global(Some(oidc.connect_timeout + oidc.read_timeout));
    // A redirect could take the secret to another host.
    let mut config = config.http_status_as_error(false).max_redirects(0);
    if oidc.url.starts_with("https:") {
        let trusted = tls::trusted_certificates(oidc.trust.as_ref(), "https.ca.location")?;
        let roots = RootCerts::from(trusted.iter().map(|der| Certificate::from_der(der).to_owned()));
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(tls::provider(&[])?).root_certs(roots);
        config = config.tls_config(tls.build());
    } else {
        // A proxy from the environment would see the secret in the clear.
        config = config.proxy(None);
    }
    Ok(config.build().into())
}

fn post(agent: &Agent, oidc: &Oidc) -> Result<(u16, Vec<u8>), ureq::Error> {
    let encode = |text: &str| {
        if oidc.urlencode { form_urlencoded::byte_serialize(text.as_bytes()).collect() } else { text.to_owned() }
    };
    let client = BASE64_STANDARD.encode(format!("{}:{}", encode(&oidc.client_id), encode(&oidc.client_secret.0)));
    let optional = [("scope", &oidc.scope), ("audience", &oidc.audience)];
    let form = optional.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)));
    let mut response = (agent.post(&oidc.url).header("accept", "application/json"))
        .header("authorization", format!("Basic {client}"))
        .send_form([("grant_type", "client_credentials")].into_iter().chain(form))?;
    Ok((response.status().as_u16(), response.body_mut().with_config().limit(MAX_ANSWER).read_to_vec()?))
}
