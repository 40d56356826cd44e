//! SCRAM (RFC 5802). Like Kafka, it takes names and passwords as they are, without SASLprep.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use base64::prelude::*;
use ring::rand::{SecureRandom, SystemRandom};
use ring::{digest, hmac, pbkdf2};

use super::failed;
use crate::config::sasl::{ScramHash, User};
use crate::error::Result;

/// Fewer would make the password cheap to guess from our proof. Kafka allows 16,384; many more would stall the thread.
const ITERATIONS: RangeInclusive<u32> = 4096..=100_000;

pub(crate) struct Scram {
    hash: ScramHash,
    pub(super) user: User,
    /// The salted password takes milliseconds, and is the same for every broker and renewal.
    salted: Option<(Vec<u8>, NonZeroU32, hmac::Key)>,
}

pub(crate) enum Stage {
    Start { nonce: String },
    Introduced { nonce: String, introduction: String },
    Proved { server_key: hmac::Key, transcript: String },
}

impl Stage {
    pub(super) fn new() -> Result<Self> {
        let mut nonce = [0; 24];
        SystemRandom::new().fill(&mut nonce).map_err(|_| failed("the system gives no random numbers"))?;
        Ok(Self::Start { nonce: BASE64_STANDARD.encode(nonce) })
    }
}

impl Scram {
    pub(super) fn new(hash: ScramHash, user: User) -> Self {
        Self { hash, user, salted: None }
    }

    pub(super) fn mechanism(&self) -> &'static str {
        match self.hash {
            ScramHash::Sha256 => "SCRAM-SHA-256",
            ScramHash::Sha512 => "SCRAM-SHA-512",
        }
    }

    fn algorithms(&self) -> (hmac::Algorithm, pbkdf2::Algorithm) {
        match self.hash {
            ScramHash::Sha256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
            ScramHash::Sha512 => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
        }
    }

    /// The next message and stage, or `None` once the broker has proved that it knows the password too.
    pub(super) fn answer(&mut self, stage: Stage, challenge: &[u8]) -> Result<Option<(String, Stage)>> {
        let challenge = str::from_utf8(challenge).unwrap_or_default();
        match stage {
            Stage::Start { nonce } => {
                let name = self.user.name.replace('=', "=3D").replace(',', "=2C");
                let extension = if self.user.is_token { ",tokenauth=true" } else { "" };
                let introduction = format!("n={name},r={nonce}{extension}");
                Ok(Some((format!("n,,{introduction}"), Stage::Introduced { nonce, introduction })))
            }
            Stage::Introduced { nonce, introduction } => self.prove(&nonce, &introduction, challenge).map(Some),
            Stage::Proved { server_key, transcript } => {
                let signature = field(challenge, "v=").and_then(|text| BASE64_STANDARD.decode(text).ok());
                hmac::verify(&server_key, transcript.as_bytes(), &signature.unwrap_or_default())
                    .map(|()| None)
                    .map_err(|_| failed("the broker's SCRAM signature is wrong, so it may not be the real broker"))
            }
        }
    }

    fn prove(&mut self, our_nonce: &str, introduction: &str, challenge: &str) -> Result<(String, Stage)> {
        let bad = |what| failed(format!("the broker's SCRAM challenge has {what}"));
        let nonce =
            field(challenge, "r=").filter(|nonce| nonce.len() > our_nonce.len() && nonce.starts_with(our_nonce));
        let nonce = nonce.ok_or_else(|| bad("a nonce that does not extend ours"))?;
        let salt =
            field(challenge, "s=").and_then(|text| BASE64_STANDARD.decode(text).ok()).ok_or_else(|| bad("no salt"))?;
        let iterations = (field(challenge, "i=").and_then(|text| text.parse().ok()))
            .filter(|count: &NonZeroU32| ITERATIONS.contains(&count.get()))
            .ok_or_else(|| bad("an iteration count outside 4,096 to 100,000"))?;

        let algorithm = self.algorithms().0;
        let salted = self.salted_password(salt, iterations);
        let client_key = hmac::sign(&salted, b"Client Key");
        let server_key = hmac::Key::new(algorithm, hmac::sign(&salted, b"Server Key").as_ref());
        let stored_key =
            hmac::Key::new(algorithm, digest::digest(algorithm.digest_algorithm(), client_key.as_ref()).as_ref());

        let message = format!("c=biws,r={nonce}");
        let transcript = format!("{introduction},{challenge},{message}");
        let signature = hmac::sign(&stored_key, transcript.as_bytes());
        let proof: Vec<u8> = client_key.as_ref().iter().zip(signature.as_ref()).map(|(key, mask)| key ^ mask).collect();
        Ok((format!("{message},p={}", BASE64_STANDARD.encode(proof)), Stage::Proved { server_key, transcript }))
    }

    fn salted_password(&mut self, salt: Vec<u8>, iterations: NonZeroU32) -> hmac::Key {
        let (algorithm, derivation) = self.algorithms();
        self.salted.take_if(|(old_salt, old_iterations, _)| (&*old_salt, *old_iterations) != (&salt, iterations));
        let derive = || {
            let mut key = vec![0; algorithm.digest_algorithm().output_len()];
            pbkdf2::derive(derivation, iterations, &salt, self.user.password.0.as_bytes(), &mut key);
            (salt, iterations, hmac::Key::new(algorithm, &key))
        };
        self.salted.get_or_insert_with(derive).2.clone()
    }
}

fn field<'a>(message: &'a str, prefix: &str) -> Option<&'a str> {
    message.split(',').find_map(|field| field.strip_prefix(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Secret;

    // The example of RFC 7677.
    const NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
    const CHALLENGE: &str = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
    const PROOF: &str = ",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
    const SIGNATURE: &str = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

    /// Our messages in answer to `challenges`.
    fn converse(name: &str, challenges: &[&str]) -> Result<Vec<String>> {
        let user = User { name: name.into(), password: Secret("pencil".into()), is_token: false };
        let (mut scram, mut stage) = (Scram::new(ScramHash::Sha256, user), Stage::Start { nonce: NONCE.into() });
        let mut messages = Vec::new();
        for challenge in [""].iter().chain(challenges) {
            let Some((message, next)) = scram.answer(stage, challenge.as_bytes())? else { break };
            messages.push(message);
            stage = next;
        }
        Ok(messages)
    }

    #[test]
    fn the_published_example_comes_out() {
        let messages = converse("user", &[CHALLENGE, SIGNATURE]).unwrap();
        assert_eq!(messages, [format!("n,,n=user,r={NONCE}"), format!("c=biws,{}{PROOF}", &CHALLENGE[..52])]);
    }

    #[test]
    fn a_name_cannot_add_a_field() {
        assert_eq!(converse("a,r=b", &[]).unwrap(), [format!("n,,n=a=2Cr=3Db,r={NONCE}")]);
    }

    #[test]
    fn a_broker_that_does_not_know_the_password_is_refused() {
        for signature in ["", "e=other-error", &SIGNATURE.replace("6rri", "7rri")] {
            assert!(converse("user", &[CHALLENGE, signature]).unwrap_err().to_string().contains("signature is wrong"));
        }
    }

    #[test]
    fn a_weak_or_foreign_challenge_gets_no_proof() {
        for (from, to, cause) in
            [("4096", "1", "iteration"), ("4096", "4000000000", "iteration"), ("rOpr", "x", "nonce")]
        {
            assert!(converse("user", &[&CHALLENGE.replace(from, to)]).unwrap_err().to_string().contains(cause));
        }
    }
}
