//! Java's JKS stores.
//!
//! Read here because the `jks` crate allocates whatever a damaged length asks for, needs a password for a trust store,
//! and takes only ASCII passwords.

use bytes::Buf;
use pkcs8::der::asn1::{AnyRef, OctetStringRef};
use pkcs8::der::{Decode, Reader, SliceReader};
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA1_OUTPUT_LEN};

use super::store::Chain;
use crate::config::tls::Store;
use crate::error::Result;

const PRIVATE_KEY: u32 = 1;
const TRUSTED_CERTIFICATE: u32 = 2;
/// The format mixes these words into its checksum.
const CHECKSUM_SALT: &[u8] = b"Mighty Aphrodite";

/// Each entry's encrypted key, if it has one, and its certificates.
pub(super) struct Jks(Vec<(Option<Vec<u8>>, Chain)>);

impl Jks {
    /// Without a password the checksum is not checked, as in Java.
    pub fn parse(bytes: &[u8], store: &Store) -> Result<Self> {
        let damaged = || store.problem("the JKS store is damaged");
        let (body, checksum) = bytes.split_last_chunk::<SHA1_OUTPUT_LEN>().ok_or_else(damaged)?;
        if store.password.as_ref().is_some_and(|password| digest(&password.0, &[CHECKSUM_SALT, body]) != checksum) {
            return Err(store.problem("the store's password is wrong, or the store is damaged"));
        }
        entries(body).map(Self).ok_or_else(damaged)
    }

    pub fn certificates(&self) -> Chain {
        self.0.iter().filter_map(|(_, chain)| chain.first().cloned()).collect()
    }

    pub fn key(&self, store: &Store) -> Result<Option<(Vec<u8>, Chain)>> {
        let Some((Some(key), chain)) = self.0.iter().find(|(key, _)| key.is_some()) else { return Ok(None) };
        let key = decrypt(key, store.key_password().unwrap_or_default());
        Ok(Some((key.ok_or_else(|| store.problem("ssl.key.password does not decrypt the key"))?, chain.clone())))
    }
}

fn entries(mut input: &[u8]) -> Option<Vec<(Option<Vec<u8>>, Chain)>> {
    let input = &mut input;
    let (_magic, _version, count) = (number(input)?, number(input).filter(|version| *version == 2)?, number(input)?);
    let entry = |_| {
        let (tag, _alias, _created) = (number(input)?, text(input)?, input.try_get_u64().ok()?);
        let (key, certificates) = match tag {
            PRIVATE_KEY => (Some(blob(input)?), number(input)?),
            TRUSTED_CERTIFICATE => (None, 1),
            _ => return None,
        };
        // Each certificate comes after the name of its type.
        let chain = (0..certificates).map(|_| text(input).and_then(|_| blob(input)).map(Into::into));
        Some((key, chain.collect::<Option<_>>()?))
    };
    (0..count).map(entry).collect()
}

fn number(input: &mut &[u8]) -> Option<u32> {
    input.try_get_u32().ok()
}

fn text<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = input.try_get_u16().ok()?;
    input.split_off(..len.into())
}

fn blob(input: &mut &[u8]) -> Option<Vec<u8>> {
    let len = number(input)?;
    input.split_off(..len as usize).map(Into::into)
}

/// The key is XORed with a chain of hashes, and stands between the chain's seed and a hash of the plain key.
fn decrypt(der: &[u8], password: &str) -> Option<Vec<u8>> {
    let mut fields = SliceReader::new(AnyRef::from_der(der).ok()?.value()).ok()?;
    let (_algorithm, data) = (fields.decode::<AnyRef>().ok()?, fields.decode::<&OctetStringRef>().ok()?);
    let (seed, rest) = data.as_bytes().split_at_checked(SHA1_OUTPUT_LEN)?;
    let (encrypted, checksum) = rest.split_last_chunk::<SHA1_OUTPUT_LEN>()?;
    let hashes = std::iter::successors(Some(seed.to_vec()), |last| Some(digest(password, &[last]))).skip(1);
    let key: Vec<u8> = encrypted.iter().zip(hashes.flatten()).map(|(byte, mask)| byte ^ mask).collect();
    (digest(password, &[&key]) == checksum).then_some(key)
}

fn digest(password: &str, parts: &[&[u8]]) -> Vec<u8> {
    let mut context = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    password.encode_utf16().for_each(|unit| context.update(&unit.to_be_bytes()));
    parts.iter().for_each(|part| context.update(part));
    context.finish().as_ref().into()
}
