//! Certificates and keys out of PEM, JKS and PKCS#12.

use std::fmt::Display;
use std::path::Path;

use pem::Pem;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};

use crate::config::tls::{Source, Store};
use crate::config::{file, invalid, repeated};
use crate::error::{Error, Result};

pub(super) type Chain = Vec<CertificateDer<'static>>;

const JKS_MAGIC: &[u8] = &[0xfe, 0xed, 0xfe, 0xed];
/// Starts an ASN.1 sequence.
const DER_MAGIC: u8 = 0x30;

impl Store {
    pub(super) fn problem(&self, what: impl Display) -> Error {
        match &self.source {
            Source::Path(path) => invalid(format!("{}={}: {what}", self.setting, repeated(&path.to_string_lossy()))),
            Source::Inline(_) => invalid(format!("{}: {what}", self.setting)),
        }
    }

    /// The password for a key within the store.
    #[cfg(feature = "keystores")]
    pub(super) fn key_password(&self) -> Option<&str> {
        self.key_password.as_ref().or(self.password.as_ref()).map(|password| &*password.0)
    }
}

pub(super) fn read(store: &Store) -> Result<Vec<u8>> {
    match &store.source {
        // Variables often hold PEM with its line ends spelt out.
        Source::Inline(text) => Ok(text.0.replace("\\n", "\n").into()),
        Source::Path(path) if path.is_dir() => read_folder(path).map_err(|cause| store.problem(cause)),
        Source::Path(path) => file::read(path).map_err(|cause| invalid(store.setting).caused_by(Some(cause))),
    }
}

/// The PEM files of a folder, one after the other.
fn read_folder(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut paths = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    let texts = paths.iter().filter(|path| path.is_file()).filter_map(|path| file::read_text(path).ok());
    Ok(texts.collect::<Vec<_>>().join("\n").into())
}

pub(super) struct Contents<'a> {
    store: &'a Store,
    format: Format,
}

enum Format {
    Pem(Vec<Pem>),
    #[cfg(feature = "keystores")]
    Jks(super::jks::Jks),
    #[cfg(feature = "keystores")]
    Pkcs12(Vec<u8>),
}

impl<'a> Contents<'a> {
    /// Goes by the first bytes and not by `ssl.*store.type`, as Java does: a file named JKS is often PKCS#12.
    pub fn of(store: &'a Store) -> Result<Self> {
        let bytes = read(store)?;
        let is_pem = bytes.windows(10).any(|window| window == b"-----BEGIN");
        let format = match &bytes[..] {
            _ if is_pem => Format::Pem(pem::parse_many(&bytes).map_err(|_| store.problem("its PEM is damaged"))?),
            #[cfg(feature = "keystores")]
            _ if bytes.starts_with(JKS_MAGIC) => Format::Jks(super::jks::Jks::parse(&bytes, store)?),
            #[cfg(feature = "keystores")]
            [DER_MAGIC, ..] => Format::Pkcs12(bytes),
            #[cfg(not(feature = "keystores"))]
            _ if bytes.starts_with(JKS_MAGIC) || bytes.starts_with(&[DER_MAGIC]) => {
                return Err(crate::config::needs_feature("a JKS or PKCS#12 store", "keystores"));
            }
            _ => return Err(store.problem("it is not PEM, JKS or PKCS#12")),
        };
        Ok(Self { store, format })
    }

    fn at_least_one<T>(&self, items: Vec<T>, what: &str) -> Result<Vec<T>> {
        if items.is_empty() { Err(self.store.problem(format_args!("it holds no {what}"))) } else { Ok(items) }
    }

    pub fn certificates(&self) -> Result<Chain> {
        let certificates = match &self.format {
            Format::Pem(sections) => labelled(sections, "CERTIFICATE"),
            #[cfg(feature = "keystores")]
            Format::Jks(jks) => jks.certificates(),
            #[cfg(feature = "keystores")]
            Format::Pkcs12(bytes) => protected::pkcs12_certificates(bytes, self.store)?,
        };
        self.at_least_one(certificates, "certificate")
    }

    pub fn revocation_lists(&self) -> Result<Vec<CertificateRevocationListDer<'static>>> {
        let lists = match &self.format {
            Format::Pem(sections) => labelled(sections, "X509 CRL"),
            #[cfg(feature = "keystores")]
            _ => Vec::new(),
        };
        self.at_least_one(lists, "revocation list in PEM")
    }

    /// The first key, and the certificates that are stored with it.
    pub fn key(&self) -> Result<(PrivateKeyDer<'static>, Chain)> {
        let found = match &self.format {
            Format::Pem(sections) => (sections.iter().find(|section| section.tag().ends_with("PRIVATE KEY")))
                .map(|key| Ok::<_, Error>((self.pem_key(key)?, labelled(sections, "CERTIFICATE"))))
                .transpose()?,
            #[cfg(feature = "keystores")]
            Format::Jks(jks) => jks.key(self.store)?,
            #[cfg(feature = "keystores")]
            Format::Pkcs12(bytes) => protected::pkcs12_key(bytes, self.store)?,
        };
        let (key, chain) = found.ok_or_else(|| self.store.problem("it holds no private key"))?;
        Ok((key.try_into().map_err(|_| self.store.problem("its key is damaged"))?, chain))
    }

    fn pem_key(&self, key: &Pem) -> Result<Vec<u8>> {
        match key.tag() {
            _ if key.headers().get("DEK-Info").is_some() => {
                Err(self.store.problem("the key has OpenSSL's old encryption; convert it with `openssl pkcs8 -topk8`"))
            }
            #[cfg(feature = "keystores")]
            "ENCRYPTED PRIVATE KEY" => protected::decrypt_pkcs8(key.contents(), self.store),
            #[cfg(not(feature = "keystores"))]
            "ENCRYPTED PRIVATE KEY" => Err(crate::config::needs_feature("an encrypted key", "keystores")),
            _ => Ok(key.contents().into()),
        }
    }
}

fn labelled<T: From<Vec<u8>>>(sections: &[Pem], label: &str) -> Vec<T> {
    sections.iter().filter(|section| section.tag() == label).map(|section| section.contents().to_vec().into()).collect()
}

/// The formats that take a password.
#[cfg(feature = "keystores")]
mod protected {
    use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, Pkcs12ImportPolicy};

    use super::*;

    fn open_pkcs12(bytes: &[u8], store: &Store, policy: Pkcs12ImportPolicy) -> Result<KeyStore> {
        let password = store.password.as_ref().map_or("", |password| &password.0);
        KeyStore::from_pkcs12(bytes, password, policy).map_err(|cause| match cause {
            p12_keystore::error::Error::MacError(_) => store.problem("the store's password is wrong or missing"),
            cause => store.problem(format_args!("it is not PEM, JKS or a PKCS#12 store that we can read ({cause})")),
        })
    }

    fn owned(certificate: &Certificate) -> CertificateDer<'static> {
        certificate.as_der().to_vec().into()
    }

    pub fn pkcs12_certificates(bytes: &[u8], store: &Store) -> Result<Chain> {
        let entries = open_pkcs12(bytes, store, Pkcs12ImportPolicy::Raw)?;
        let certificate =
            |(_, entry): (_, &_)| if let KeyStoreEntry::Certificate(it) = entry { Some(owned(it)) } else { None };
        Ok(entries.entries().filter_map(certificate).collect())
    }

    pub fn pkcs12_key(bytes: &[u8], store: &Store) -> Result<Option<(Vec<u8>, Chain)>> {
        let entries = open_pkcs12(bytes, store, Pkcs12ImportPolicy::Strict)?;
        Ok(entries
            .private_key_chain()
            .map(|(_, it)| (it.key().as_der().into(), it.certs().iter().map(owned).collect())))
    }

    pub fn decrypt_pkcs8(der: &[u8], store: &Store) -> Result<Vec<u8>> {
        let password =
            store.key_password().ok_or_else(|| store.problem("the key is encrypted; set ssl.key.password"))?;
        let key = pkcs8::EncryptedPrivateKeyInfoRef::try_from(der).ok();
        if key.as_ref().is_some_and(|key| key.encryption_algorithm.pbes1().is_some()) {
            let convert = "openssl pkcs8 -topk8 -v2 aes256 -provider legacy -provider default";
            return Err(store.problem(format!("the key's encryption is obsolete; convert it with `{convert}`")));
        }
        let key = key.ok_or_else(|| {
            store.problem("the key's encryption is unknown; convert it with `openssl pkcs8 -topk8 -v2 aes256`")
        })?;
        let key = key.decrypt(password).map_err(|_| store.problem("ssl.key.password does not decrypt the key"))?;
        Ok(key.as_bytes().into())
    }
}
