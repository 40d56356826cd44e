//! TLS on rustls: settings become a client configuration, which is rebuilt when its files change.

#[cfg(feature = "keystores")]
mod jks;
mod store;
mod stream;
mod verify;

use std::sync::{Arc, Mutex, PoisonError};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ClientConnection, InconsistentKeys};

use store::Contents;
pub(super) use stream::Encryption;
use verify::Verifier;
#[cfg(feature = "oidc")]
pub(crate) use verify::trusted_certificates;

use crate::config::invalid;
use crate::config::tls::{Store, Tls, TlsVersion};
use crate::error::{Error, ErrorKind, Result};

/// Hands each new connection the certificates that are on disk at that time.
#[derive(Clone)]
pub(crate) struct Loader(Arc<Mutex<Loaded>>);

struct Loaded {
    settings: Tls,
    /// What the stores held when `setup` was built.
    bytes: Vec<Vec<u8>>,
    setup: Setup,
}

/// The certificates and options from which each connection's [`Encryption`] starts.
#[derive(Clone)]
pub(crate) struct Setup(Arc<ClientConfig>);

impl Loader {
    pub fn new(settings: Tls) -> Result<Self> {
        let (bytes, setup) = (read_all(&settings)?, build(&settings)?);
        Ok(Self(Arc::new(Mutex::new(Loaded { settings, bytes, setup }))))
    }

    /// Reads files. While they are unusable, as in the middle of a rotation, the last good ones count.
    pub fn current(&self) -> Setup {
        let mut loaded = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Err(error) = loaded.refresh() {
            crate::util::monitor::log(
                move || tracing::warn!(%error, "keeping the certificates that were loaded before"),
            );
        }
        loaded.setup.clone()
    }
}

impl Loaded {
    fn refresh(&mut self) -> Result<()> {
        let bytes = read_all(&self.settings)?;
        if bytes != self.bytes {
            (self.setup, self.bytes) = (build(&self.settings)?, bytes);
        }
        Ok(())
    }
}

impl Setup {
    pub(super) fn encryption(&self, host: &str) -> Result<Encryption> {
        let failed = |cause: String| Error::new(ErrorKind::Tls, format!("cannot start TLS: {cause}"));
        let name = ServerName::try_from(host.to_owned()).map_err(|cause| failed(cause.to_string()))?;
        ClientConnection::new(self.0.clone(), name).map(Encryption::new).map_err(|cause| failed(cause.to_string()))
    }
}

fn read_all(settings: &Tls) -> Result<Vec<Vec<u8>>> {
    let identity = settings.identity.iter().flat_map(|(chain, key)| [chain, key]);
    settings.trust.iter().chain(&settings.revoked).chain(identity).map(store::read).collect()
}

fn build(settings: &Tls) -> Result<Setup> {
    let provider = provider(&settings.cipher_suites)?;
    let versions = match settings.only_version {
        None => rustls::ALL_VERSIONS,
        Some(TlsVersion::V1_2) => &[&rustls::version::TLS12],
        Some(TlsVersion::V1_3) => &[&rustls::version::TLS13],
    };
    let builder = (ClientConfig::builder_with_provider(provider.clone()).with_protocol_versions(versions))
        .map_err(|_| invalid("ssl.cipher.suites contradicts ssl.enabled.protocols: no suite fits a version"))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier::new(settings, &provider)?));
    Ok(Setup(Arc::new(match &settings.identity {
        Some((chain, key)) => builder.with_client_cert_resolver(Arc::new(identity(chain, key, &provider)?)),
        None => builder.with_no_client_auth(),
    })))
}

pub(crate) fn provider(suites: &[String]) -> Result<Arc<CryptoProvider>> {
    #[allow(deprecated, reason = "the other provider needs a far larger C build, and on some targets cmake")]
    let mut provider = rustls::crypto::ring::default_provider();
    // AES-128 is the cheapest for both sides, so it is offered first.
    provider.cipher_suites.sort_by_key(|suite| !iana_name(suite).contains("AES_128"));
    let known: Vec<_> = provider.cipher_suites.iter().map(iana_name).collect();
    provider.cipher_suites.retain(|suite| suites.is_empty() || suites.contains(&iana_name(suite)));
    if provider.cipher_suites.is_empty() {
        return Err(invalid(format!("ssl.cipher.suites names none of {}", known.join(", "))));
    }
    Ok(Arc::new(provider))
}

fn iana_name(suite: &rustls::SupportedCipherSuite) -> String {
    suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
}

fn identity(chain_store: &Store, key_store: &Store, provider: &CryptoProvider) -> Result<SingleCertAndKey> {
    let (key, own_chain) = Contents::of(key_store)?.key()?;
    let chain =
        if chain_store.setting == key_store.setting { own_chain } else { Contents::of(chain_store)?.certificates()? };
    if chain.is_empty() {
        return Err(key_store.problem("it holds a key but no certificate"));
    }
    let key = (provider.key_provider.load_private_key(key))
        .map_err(|_| key_store.problem("the key is not RSA of 2048 to 4096 bits, ECDSA P-256 or P-384, or Ed25519"))?;
    let identity = CertifiedKey::new(chain, key);
    // Any other failure only means that rustls cannot read the certificate, which is for the broker to judge.
    match identity.keys_match() {
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => Err(key_store
            .problem(format_args!("the key does not belong to the first certificate of {}", chain_store.setting))),
        _ => Ok(identity.into()),
    }
}
