//! Certificates and stores, made by OpenSSL and keytool as people make them.

use std::process::Command;
use std::{env, fs};

use anyhow::Result;

use crate::process::{Scratch, output};

pub const STORE_PASSWORD: &str = "store-secret";
pub const KEY_PASSWORD: &str = "key-secret";

pub struct Pki(Scratch);

impl Pki {
    pub fn create() -> Result<Self> {
        let pki = Self(Scratch::under(&env::temp_dir())?);
        let (rsa, ec) = ("-newkey rsa:2048 -nodes", "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes");
        let (store, key) = (STORE_PASSWORD, KEY_PASSWORD);
        let sign = "x509 -req -days 2 -CA ca.pem -CAkey ca.key -CAcreateserial";
        fs::write(pki.path("broker.ext"), "subjectAltName=IP:127.0.0.1")?;
        for command in [
            format!("openssl req -x509 {ec} -subj /CN=ca -keyout ca.key -out ca.pem"),
            format!("openssl req -x509 {ec} -subj /CN=stranger -keyout stranger.key -out stranger.pem"),
            format!("openssl req {rsa} -subj /CN=broker -keyout broker.key -out broker.csr"),
            format!("openssl {sign} -extfile broker.ext -in broker.csr -out broker.pem"),
            format!("openssl pkcs12 -export -in broker.pem -inkey broker.key -passout pass:{store} -out broker.p12"),
            format!("openssl req {rsa} -subj /CN=client -keyout client.key -out client.csr"),
            // Without extensions, older OpenSSL makes a certificate of version 1, as most guides to Kafka do.
            format!("openssl {sign} -in client.csr -out client.pem"),
            format!("openssl pkcs8 -topk8 -in client.key -passout pass:{key} -out encrypted.key"),
            "openssl rsa -traditional -in client.key -out pkcs1.key".into(),
            format!("openssl rsa -traditional -aes128 -in client.key -passout pass:{key} -out dek-info.key"),
            format!("openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES -in client.key -passout pass:{key} -out pkcs12-pbe.key"),
            format!(
                "openssl pkcs8 -topk8 -v1 PBE-MD5-DES -provider legacy -provider default -in client.key \
                 -passout pass:{key} -out pbes1.key"
            ),
            format!("openssl {sign} -in broker.csr -out bare.pem"),
            format!("openssl pkcs12 -export -in bare.pem -inkey broker.key -passout pass:{store} -out bare.p12"),
            format!(
                "openssl pkcs12 -export -in client.pem -inkey client.key -certfile ca.pem -name client -passout pass:{store} -out openssl.p12"
            ),
            format!("keytool -importcert -noprompt -file ca.pem -storetype JKS -storepass {store} -keystore trust.jks"),
            format!(
                "keytool -importcert -noprompt -file ca.pem -storetype PKCS12 -storepass {store} -keystore trust.p12"
            ),
        ] {
            pki.run(&command)?;
        }
        let import = format!(
            "keytool -importkeystore -srckeystore openssl.p12 -srcstorepass {store} -srcalias client -deststorepass {store}"
        );
        pki.run(&format!("{import} -deststoretype JKS -destkeypass {key} -destkeystore client.jks"))?;
        pki.run(&format!("{import} -deststoretype PKCS12 -destkeystore client.p12"))?;
        pki.run(&format!("{import} -deststoretype PKCS12 -destkeystore legacy.p12 -J-Dkeystore.pkcs12.legacy"))?;
        Ok(pki)
    }

    /// Runs a command among the files, and returns its output.
    pub fn run(&self, line: &str) -> Result<String> {
        let words: Vec<_> = line.split(' ').collect();
        output(Command::new(words[0]).args(&words[1..]).current_dir(self.0.path()), b"")
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// A PEM file as the value of a Java property, continued over several lines.
    pub fn inline(&self, name: &str) -> Result<String> {
        Ok(fs::read_to_string(self.path(name))?.trim().replace('\n', " \\\n  "))
    }
}
