//! The advice about files that only OpenSSL and keytool make, followed until the records are in the log.

use anyhow::{Context, Result, ensure};
use eilbote::Producer;

use super::{KEY_PASSWORD, STORE_PASSWORD, Site};
use crate::ledger::Ledger;
use crate::samples;
use crate::suites::Run;

const TOPIC: &str = "mended";

pub fn run(run: &mut Run, site: &Site) -> Result<()> {
    site.cluster.create_topic(TOPIC, 1, &[])?;
    let mut client = Client { site, ledger: Ledger::collect(TOPIC, Vec::new()) };

    for (name, key, advice) in [
        ("OpenSSL's old encryption", "dek-info.key", "old encryption; convert it with"),
        ("an unknown encryption", "pkcs12-pbe.key", "unknown; convert it with"),
        ("an obsolete encryption", "pbes1.key", "obsolete; convert it with"),
    ] {
        run.check(&format!("advice: a key with {name} is converted"), || {
            let error = client.is_advised("MUTUAL", &site.pem_identity("client.pem", key), advice)?;
            let command = error.split('`').nth(1).context("the error gives no command")?;
            let passwords = format!("-passin pass:{KEY_PASSWORD} -passout pass:{KEY_PASSWORD}");
            site.pki.run(&format!("{command} {passwords} -in {key} -out converted-{key}"))?;
            client.delivers("MUTUAL", &site.pem_identity("client.pem", &format!("converted-{key}")))
        });
    }

    let pem = site.pem_identity("client.pem", "encrypted.key");
    let (jks, pkcs12) = (site.stores("trust.jks", "client.jks"), site.stores("trust.p12", "client.p12"));
    for (name, properties, password, mistake, advice) in [
        ("a PEM key's missing", &pem, KEY_PASSWORD, "", "set ssl.key.password"),
        ("a PEM key's wrong", &pem, KEY_PASSWORD, "wrong", "ssl.key.password does not decrypt"),
        ("a JKS key's wrong", &jks, KEY_PASSWORD, "wrong", "ssl.key.password does not decrypt"),
        ("a JKS store's wrong", &jks, STORE_PASSWORD, "wrong", "password is wrong"),
        ("a PKCS#12 store's missing", &pkcs12, STORE_PASSWORD, "", "password is wrong or missing"),
    ] {
        run.check(&format!("advice: {name} password is set"), || {
            client.is_advised("MUTUAL", &properties.replace(password, mistake), advice)?;
            client.delivers("MUTUAL", properties)
        });
    }

    // From 3.2 on, OpenSSL issues version 3 even without extensions.
    let is_version_1 = site.pki.run("openssl x509 -noout -text -in bare.pem")?.contains("Version: 1 ");
    run.check("advice: a broker's certificate is issued again with a subjectAltName", || {
        let advice = if is_version_1 { "version 1; issue it again with a subjectAltName" } else { "subjectAltName" };
        client.is_advised("BARE", &site.trust("SSL"), advice)?;
        // This listener's certificate is from the same signing request, and has one.
        client.delivers("TLS", &site.trust("SSL"))
    });

    run.check("advice: the log has just the records that were acknowledged", || {
        client.ledger.audit(&site.cluster.bootstrap())
    });
    Ok(())
}

/// Sends one numbered record with each configuration.
struct Client<'a> {
    site: &'a Site,
    ledger: Ledger,
}

impl Client<'_> {
    /// Returns the record's error, if it failed.
    fn send(&mut self, listener: &str, properties: &str) -> Result<Option<eilbote::Error>> {
        let record = samples::record(TOPIC, self.ledger.outcomes.len());
        let producer = Producer::new(self.site.config(listener, properties)?);
        let outcome = producer.and_then(|producer| producer.send_blocking(record)?.wait());
        self.ledger.outcomes.push(outcome.clone());
        Ok(outcome.err())
    }

    /// Returns the whole message.
    fn is_advised(&mut self, listener: &str, properties: &str, advice: &str) -> Result<String> {
        let error = self.send(listener, properties)?.context("the send went through")?;
        let message = format!("{:#}", anyhow::Error::from(error));
        ensure!(message.contains(advice), "the send says: {message}");
        Ok(message)
    }

    fn delivers(&mut self, listener: &str, properties: &str) -> Result<()> {
        self.send(listener, properties)?.map_or(Ok(()), |error| Err(error.into()))
    }
}
