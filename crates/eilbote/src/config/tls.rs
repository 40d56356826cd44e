//! What the `ssl.*` keys ask for. No file is opened here.

use std::path::PathBuf;

use super::key::Key;
use super::keys::*;
use super::{Config, Secret, invalid, needs_feature};
use crate::error::Result;

#[derive(Debug, Clone)]
#[cfg_attr(not(feature = "tls"), expect(dead_code))]
pub(crate) struct Tls {
    /// Unset, the system's CAs.
    pub trust: Option<Store>,
    /// The client's certificates and its key. Both may be the same store.
    pub identity: Option<(Store, Store)>,
    pub revoked: Option<Store>,
    pub verify: Verify,
    /// Unset, both.
    pub only_version: Option<TlsVersion>,
    /// Empty for all.
    pub cipher_suites: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verify {
    ChainAndName,
    Chain,
    Nothing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TlsVersion {
    V1_2,
    V1_3,
}

/// Certificates, a key or both, in any format.
#[derive(Debug, Clone)]
#[cfg_attr(not(feature = "keystores"), allow(dead_code))]
pub(crate) struct Store {
    /// The key that named it, for messages.
    pub setting: &'static str,
    pub source: Source,
    pub password: Option<Secret>,
    pub key_password: Option<Secret>,
}

#[derive(Debug, Clone)]
#[cfg_attr(not(feature = "tls"), expect(dead_code))]
pub(crate) enum Source {
    Path(PathBuf),
    Inline(Secret),
}

impl Store {
    pub(super) fn at(setting: &'static str, path: &str, password: Option<Secret>) -> Self {
        Self { setting, source: Source::Path(path.into()), password, key_password: None }
    }
}

impl Config {
    pub(super) fn tls_settings(&self) -> Result<Option<Tls>> {
        if !self.effective(PROTOCOL).ends_with("SSL") {
            let stores = [TRUSTSTORE, TRUSTSTORE_PEM, KEYSTORE, CERTIFICATE, CERTIFICATE_PEM];
            return self.refuse_if_forgotten(&stores, "SSL or SASL_SSL").map(|()| None);
        }
        if !cfg!(feature = "tls") {
            return Err(needs_feature("TLS", "tls"));
        }
        Ok(Some(Tls {
            trust: self.store(TRUSTSTORE, Some(TRUSTSTORE_PEM), TRUSTSTORE_PASSWORD)?,
            identity: self.identity()?,
            revoked: self.store(CRL, None, TRUSTSTORE_PASSWORD)?,
            verify: match (self.value(CHECK_CHAIN), &*self.effective(CHECK_HOST)) {
                (false, _) => Verify::Nothing,
                (true, "https") => Verify::ChainAndName,
                (true, _) => Verify::Chain,
            },
            only_version: self.only_version()?,
            cipher_suites: self.list(CIPHERS),
        }))
    }

    fn only_version(&self) -> Result<Option<TlsVersion>> {
        let (listed, is_capped) = (self.list(TLS_VERSIONS), self.given(TLS_NEWEST) == Some("TLSv1.2"));
        match ["TLSv1.2", "TLSv1.3"].map(|name| listed.is_empty() || listed.iter().any(|it| it == name)) {
            [true, true] if !is_capped => Ok(None),
            [true, _] => Ok(Some(TlsVersion::V1_2)),
            [false, true] if is_capped => Err(self.contradiction(TLS_NEWEST, TLS_VERSIONS, "no version is left")),
            [false, true] => Ok(Some(TlsVersion::V1_3)),
            [false, false] => Err(invalid("ssl.enabled.protocols must name TLSv1.2 or TLSv1.3")),
        }
    }

    /// Credentials without `security.protocol` mean that it was forgotten, and records would travel unprotected.
    pub(super) fn refuse_if_forgotten(&self, keys: &[&Key], protocols: &str) -> Result<()> {
        match keys.iter().find(|key| self.given(key).is_some()).filter(|_| self.given(PROTOCOL).is_none()) {
            Some(key) => {
                Err(invalid(format!("{} has no effect until security.protocol is {protocols}", self.name(key))))
            }
            None => Ok(()),
        }
    }

    pub(super) fn secret(&self, key: &Key) -> Option<Secret> {
        self.given(key).map(|text| Secret(text.into()))
    }

    fn list(&self, key: &Key) -> Vec<String> {
        self.effective(key).split([',', ':', ' ']).filter(|it| !it.is_empty()).map(Into::into).collect()
    }

    pub(super) fn store(&self, path: &Key, inline: Option<&Key>, password: &Key) -> Result<Option<Store>> {
        // `probe` is librdkafka's word for the system's CAs.
        let file = self.given(path).filter(|path| *path != "probe");
        let (key, source) = match (file, inline.and_then(|key| Some((key, self.secret(key)?)))) {
            (Some(_), Some((inline, _))) => return Err(self.contradiction(path, inline, "give a file or inline PEM")),
            (Some(file), None) if file.contains("-----BEGIN") => {
                return Err(invalid(format!("{} takes a path, not the PEM text itself", self.name(path))));
            }
            (Some(file), None) => (path, Source::Path(file.into())),
            (None, Some((inline, text))) => (inline, Source::Inline(text)),
            (None, None) => return Ok(None),
        };
        let (password, key_password) = (self.secret(password), self.secret(KEY_PASSWORD));
        Ok(Some(Store { setting: self.name(key), source, password, key_password }))
    }

    fn identity(&self) -> Result<Option<(Store, Store)>> {
        let chain = self.store(CERTIFICATE, Some(CERTIFICATE_PEM), KEYSTORE_PASSWORD)?;
        let key = self.store(PRIVATE_KEY, Some(PRIVATE_KEY_PEM), KEYSTORE_PASSWORD)?;
        match (self.store(KEYSTORE, None, KEYSTORE_PASSWORD)?, chain, key) {
            (None, None, None) => Ok(None),
            (None, Some(chain), Some(key)) => Ok(Some((chain, key))),
            (Some(both), None, None) => Ok(Some((both.clone(), both))),
            (Some(_), Some(part), _) | (Some(_), _, Some(part)) => {
                Err(invalid(format!("ssl.keystore.location contradicts {}: give one client identity", part.setting)))
            }
            (None, Some(chain), None) => {
                Err(invalid(format!("{} needs its key in ssl.key.location or ssl.keystore.key", chain.setting)))
            }
            (None, None, Some(key)) => Err(invalid(format!(
                "{} needs its certificate in ssl.certificate.location or ssl.keystore.certificate.chain",
                key.setting
            ))),
        }
    }
}
