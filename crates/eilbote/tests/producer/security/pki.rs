//! Certificates made on the spot.

use std::fs;
use std::sync::Arc;

use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::server::WebPkiClientVerifier;
use rustls::{CipherSuite, RootCertStore, ServerConfig};
use tempfile::TempDir;

pub const HOST: &str = "127.0.0.1";

pub struct Authority {
    pub issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

pub type Identity = (Certificate, KeyPair);

pub fn params(host: &str) -> CertificateParams {
    CertificateParams::new([host.to_owned()]).unwrap()
}

/// As OpenSSL makes one: marked as a CA.
pub fn self_signed(host: &str) -> CertificateParams {
    let mut params = params(host);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, fastrand::u64(..).to_string());
    params
}

impl Authority {
    pub fn new() -> Self {
        let issuer = CertifiedIssuer::self_signed(self_signed("ca"), KeyPair::generate().unwrap()).unwrap();
        Self { issuer, folder: TempDir::new().unwrap() }
    }

    pub fn issue(&self, params: CertificateParams) -> Identity {
        let key = KeyPair::generate().unwrap();
        (params.signed_by(&key, &self.issuer).unwrap(), key)
    }

    /// Returns the path.
    pub fn save(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.folder.path().join(name);
        fs::write(&path, contents).unwrap();
        path.display().to_string()
    }

    pub fn file(&self) -> String {
        self.save("ca.pem", self.issuer.pem())
    }

    pub fn server(&self, host: &str) -> Option<Arc<ServerConfig>> {
        server(self.issue(params(host)), None)
    }

    /// A server for [`HOST`] that has only TLS 1.2 with this one suite.
    pub fn tls12_server(&self, suite: CipherSuite) -> Option<Arc<ServerConfig>> {
        server_with(self.issue(params(HOST)), None, |it| it == suite)
    }
}

/// With `clients`, it demands a certificate from that authority.
pub fn server(identity: Identity, clients: Option<&Authority>) -> Option<Arc<ServerConfig>> {
    server_with(identity, clients, |_| true)
}

fn server_with(
    (certificate, key): Identity,
    clients: Option<&Authority>,
    offers: impl Fn(CipherSuite) -> bool,
) -> Option<Arc<ServerConfig>> {
    #[allow(deprecated)]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.cipher_suites.retain(|suite| offers(suite.suite()));
    let provider = Arc::new(provider);
    let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |clients| {
        let mut roots = RootCertStore::empty();
        roots.add(clients.issuer.der().clone()).unwrap();
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
    });
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let chain = vec![certificate.der().clone()];
    Some(
        builder
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key.serialize_der().try_into().unwrap())
            .unwrap()
            .into(),
    )
}
