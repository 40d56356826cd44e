//! Judging a broker's certificate, with separate switches for its chain and its name.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::store::Contents;
use crate::config::invalid;
use crate::config::tls::{Store, Tls, Verify};

#[derive(Debug)]
pub(super) struct Verifier {
    /// `None` if any certificate will do.
    chains: Option<Arc<WebPkiServerVerifier>>,
    trusted: Vec<CertificateDer<'static>>,
    verify: Verify,
    algorithms: WebPkiSupportedAlgorithms,
}

/// The certificates of `store`, or else the system's.
pub(crate) fn trusted_certificates(store: Option<&Store>, key: &str) -> crate::Result<Vec<CertificateDer<'static>>> {
    let Some(store) = store else {
        let certificates = rustls_native_certs::load_native_certs().certs;
        let none = || invalid(format!("this system has no CA certificates; install them, or set {key}"));
        return Some(certificates).filter(|certificates| !certificates.is_empty()).ok_or_else(none);
    };
    Contents::of(store)?.certificates()
}

impl Verifier {
    pub fn new(settings: &Tls, provider: &Arc<CryptoProvider>) -> crate::Result<Self> {
        let (verify, algorithms) = (settings.verify, provider.signature_verification_algorithms);
        if verify == Verify::Nothing {
            return Ok(Self { chains: None, trusted: Vec::new(), verify, algorithms });
        }
        let trusted = trusted_certificates(settings.trust.as_ref(), "ssl.truststore.location")?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let revoked = settings.revoked.as_ref().map(|store| Contents::of(store)?.revocation_lists()).transpose()?;
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
            .with_crls(revoked.unwrap_or_default())
            .only_check_end_entity_revocation()
            .build()
            .map_err(|cause| invalid("the trust store or ssl.crl.location is unusable").caused_by(Some(cause)))?;
        Ok(Self { chains: Some(chains), trusted, verify, algorithms })
    }
}

pub(super) fn webpki_error(problem: &CertificateError) -> Option<&webpki::Error> {
    if let CertificateError::Other(other) = problem { other.0.downcast_ref() } else { None }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(chains) = &self.chains else { return Ok(ServerCertVerified::assertion()) };
        let verdict = match chains.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // OpenSSL marks a self-signed certificate as a CA. Like Java, accept one that is itself in the trust
            // store. Its dates were checked before this complaint.
            Err(Error::InvalidCertificate(problem))
                if webpki_error(&problem) == Some(&webpki::Error::CaUsedAsEndEntity)
                    && self.trusted.contains(certificate) =>
            {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(certificate)?, name)
            }
            verdict => verdict.map(drop),
        };
        match verdict {
            // The name is checked last, so all else is in order.
            Err(Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if self.verify == Verify::Chain => Ok(ServerCertVerified::assertion()),
            verdict => verdict.map(|()| ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        rustls::crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        rustls::crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
