//! TLS and SASL against Kafka: each way to connect delivers, and each common mistake is named.

mod pki;
mod remedies;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use eilbote::client::{Step, check_blocking};
use eilbote::{Config, ErrorKind, Producer};
use pki::{KEY_PASSWORD, Pki, STORE_PASSWORD};

use super::Run;
use crate::kafka::{Cluster, Spec, Version};
use crate::ledger::Ledger;
use crate::samples;

const TOPIC: &str = "guarded";
const PATIENCE: Duration = Duration::from_secs(60);
/// From here on SCRAM users and ACLs need no ZooKeeper.
const KRAFT_SECURITY: Version = Version(3, 5, 0);
const MODULES: &str = "org.apache.kafka.common.security";

struct Site {
    pki: Pki,
    cluster: Cluster,
    has_scram_and_acls: bool,
}

pub fn run(run: &mut Run) -> Result<()> {
    let site = Site::start(run.kafka)?;
    for (name, listener, properties) in site.ways_in()? {
        run.check(&format!("{name} delivers"), || {
            let config = site.config(listener, &properties)?;
            check_blocking(&config, &[TOPIC], PATIENCE)?.result()?;
            Ledger::send(&Producer::new(config)?, TOPIC, 500).map(drop)
        });
    }
    run.check("logins that last 2 s lose nothing under load", || site.renew_under_load());
    for (name, listener, properties, expected) in site.mistakes() {
        run.check(&format!("{name} is named"), || is_named(site.config(listener, &properties)?, expected));
    }
    run.check("the wrong host is named, unless names go unchecked", || {
        let mut config = site.config("TLS", &site.trust("SSL"))?;
        config.bootstrap_servers(site.cluster.bootstrap_of("TLS").replace("127.0.0.1", "localhost"));
        is_named(config.clone(), (ErrorKind::Tls, Step::Tls, "for another host"))?;
        config.set("ssl.endpoint.identification.algorithm", "")?;
        Ledger::send(&Producer::new(config)?, TOPIC, 1).map(drop)
    });
    remedies::run(run, &site)
}

type Expected = (ErrorKind, Step, &'static str);

/// The first send fails with the cause rather than wait, and the readiness check stops at the right step.
fn is_named(config: Config, (kind, step, words): Expected) -> Result<()> {
    let report = check_blocking(&config, &[TOPIC], PATIENCE)?;
    let failed = report.steps.iter().find(|finding| finding.outcome.is_err());
    ensure!(failed.is_some_and(|it| it.step == step && it.to_string().contains(words)), "the check says:\n{report}");
    let error =
        Producer::new(config)?.send_blocking(samples::record(TOPIC, 0)).err().context("the send went through")?;
    ensure!(error.kind() == kind && error.to_string().contains(words), "the send says: {error:?}");
    Ok(())
}

impl Site {
    fn start(version: Version) -> Result<Self> {
        let (pki, has_scram_and_acls) = (Pki::create()?, version >= KRAFT_SECURITY);
        let users = format!("{MODULES}.plain.PlainLoginModule required user_alice=\"a, b=c\" user_bob=\"bob\";");
        let scram = format!("{MODULES}.scram.ScramLoginModule required;");
        let bearer =
            format!("{MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"b\";");
        let mut spec = Spec::new(version)
            .listener("TLS", "SSL")
            .listener("MUTUAL", "SSL")
            .listener("BARE", "SSL")
            .listener("LOGIN", "SASL_SSL")
            .listener("CLEAR", "SASL_PLAINTEXT")
            .set("ssl.keystore.type", "PKCS12")
            .set("ssl.keystore.location", pki.path("broker.p12"))
            .set("ssl.keystore.password", STORE_PASSWORD)
            .set("ssl.truststore.location", pki.path("trust.jks"))
            .set("ssl.truststore.password", STORE_PASSWORD)
            .set("listener.name.bare.ssl.keystore.location", pki.path("bare.p12"))
            .set("listener.name.mutual.ssl.client.auth", "required")
            .set("connections.max.reauth.ms", 2000)
            .set("sasl.enabled.mechanisms", "PLAIN")
            .set("listener.name.clear.plain.sasl.jaas.config", &users)
            .set("listener.name.login.sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER")
            .set("listener.name.login.plain.sasl.jaas.config", &users)
            .set("listener.name.login.scram-sha-256.sasl.jaas.config", &scram)
            .set("listener.name.login.scram-sha-512.sasl.jaas.config", &scram)
            .set("listener.name.login.oauthbearer.sasl.jaas.config", bearer);
        if has_scram_and_acls {
            spec = spec
                .format_with("--add-scram", "SCRAM-SHA-256=[name=alice,password=scram-secret]")
                .format_with("--add-scram", "SCRAM-SHA-512=[name=alice,password=scram-secret]")
                .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
                .set("super.users", "User:ANONYMOUS;User:alice;User:CN=client");
        }
        let cluster = spec.start()?;
        cluster.create_topic(TOPIC, 2, &[])?;
        Ok(Self { pki, cluster, has_scram_and_acls })
    }

    fn config(&self, listener: &str, properties: &str) -> Result<Config> {
        let mut config = Config::new();
        config.bootstrap_servers(self.cluster.bootstrap_of(listener)).set("partitioner", "murmur2_random")?;
        config.load_str(properties)?;
        Ok(config)
    }

    fn trust(&self, protocol: &str) -> String {
        format!("security.protocol={protocol}\nssl.truststore.location={}\n", self.pki.path("ca.pem"))
    }

    fn login(&self, protocol: &str, mechanism: &str, options: &str) -> String {
        format!("{}sasl.mechanism={mechanism}\nsasl.jaas.config=LoginModule required {options};", self.trust(protocol))
    }

    fn scram(&self, bits: u32, password: &str) -> String {
        self.login("SASL_SSL", &format!("SCRAM-SHA-{bits}"), &format!("username=alice password={password}"))
    }

    fn pem_identity(&self, certificate: &str, key: &str) -> String {
        let (trust, certificate, key) = (self.trust("SSL"), self.pki.path(certificate), self.pki.path(key));
        format!(
            "{trust}ssl.certificate.location={certificate}\nssl.key.location={key}\nssl.key.password={KEY_PASSWORD}"
        )
    }

    fn stores(&self, trust: &str, key: &str) -> String {
        format!(
            "security.protocol=SSL\nssl.truststore.location={}\nssl.truststore.password={STORE_PASSWORD}\n\
             ssl.keystore.location={}\nssl.keystore.password={STORE_PASSWORD}\nssl.key.password={KEY_PASSWORD}",
            self.pki.path(trust),
            self.pki.path(key)
        )
    }

    /// Each with its listener and the client's properties.
    fn ways_in(&self) -> Result<Vec<(&str, &str, String)>> {
        let inline = format!(
            "security.protocol=SSL\nssl.truststore.certificates={}\nssl.keystore.certificate.chain={}\nssl.keystore.key={}",
            self.pki.inline("ca.pem")?,
            self.pki.inline("client.pem")?,
            self.pki.inline("client.key")?
        );
        let alice = "username='alice' password='a, b=c'";
        let mut ways = vec![
            ("TLS", "TLS", self.trust("SSL")),
            ("TLS 1.2", "TLS", self.trust("SSL") + "ssl.enabled.protocols=TLSv1.2"),
            ("mutual TLS from PEM files", "MUTUAL", self.pem_identity("client.pem", "client.key")),
            ("mutual TLS with a PKCS#1 key", "MUTUAL", self.pem_identity("client.pem", "pkcs1.key")),
            ("mutual TLS with an encrypted key", "MUTUAL", self.pem_identity("client.pem", "encrypted.key")),
            ("mutual TLS from inline PEM", "MUTUAL", inline),
            ("mutual TLS from JKS", "MUTUAL", self.stores("trust.jks", "client.jks")),
            ("mutual TLS from keytool's PKCS#12", "MUTUAL", self.stores("trust.p12", "client.p12")),
            ("mutual TLS from Java 8's PKCS#12", "MUTUAL", self.stores("trust.p12", "legacy.p12")),
            ("mutual TLS from OpenSSL's PKCS#12", "MUTUAL", self.stores("openssl.p12", "openssl.p12")),
            ("PLAIN", "LOGIN", self.login("SASL_SSL", "PLAIN", alice)),
            ("PLAIN without TLS", "CLEAR", self.login("SASL_PLAINTEXT", "PLAIN", alice)),
            ("OAUTHBEARER", "LOGIN", self.login("SASL_SSL", "OAUTHBEARER", "unsecuredLoginStringClaim_sub=alice")),
        ];
        if self.has_scram_and_acls {
            ways.push(("SCRAM-SHA-256", "LOGIN", self.scram(256, "scram-secret")));
            ways.push(("SCRAM-SHA-512", "LOGIN", self.scram(512, "scram-secret")));
        }
        Ok(ways)
    }

    fn mistakes(&self) -> Vec<(&str, &str, String, Expected)> {
        let tls = |words| (ErrorKind::Tls, Step::Tls, words);
        let sasl = |words| (ErrorKind::Authentication, Step::Sasl, words);
        let plain = |protocol, password| self.login(protocol, "PLAIN", &format!("username=bob password={password}"));
        let stranger = format!("security.protocol=SSL\nssl.truststore.location={}", self.pki.path("stranger.pem"));
        let unoffered = self.scram(512, "x").replace("SASL_SSL", "SASL_PLAINTEXT");
        let no_token = self.login("SASL_SSL", "OAUTHBEARER", "oauth.access.token=nonsense");
        let mut mistakes = vec![
            ("plaintext to a TLS port", "TLS", String::new(), tls("this port speaks TLS")),
            ("TLS to a plaintext port", "PLAINTEXT", self.trust("SSL"), tls("does not speak TLS")),
            ("an unknown CA", "TLS", stranger, tls("unknown CA")),
            ("no client certificate", "MUTUAL", self.trust("SSL"), tls("client certificate")),
            (
                "a foreign client certificate",
                "MUTUAL",
                self.pem_identity("stranger.pem", "stranger.key"),
                tls("client certificate"),
            ),
            ("no login", "LOGIN", self.trust("SSL"), sasl("needs a login")),
            ("a login where none is taken", "TLS", plain("SASL_SSL", "bob"), sasl("takes no login")),
            ("a wrong password", "LOGIN", plain("SASL_SSL", "wrong"), sasl("user name and password")),
            ("a wrong SCRAM password", "LOGIN", self.scram(256, "wrong"), sasl("user name and password")),
            ("a wrong mechanism", "CLEAR", unoffered, sasl("set sasl.mechanism to PLAIN")),
            ("a bad token", "LOGIN", no_token, sasl("the token was refused")),
        ];
        if self.has_scram_and_acls {
            let expected = (ErrorKind::Authorization, Step::Topic, "grant the ACL");
            mistakes.push(("a missing ACL", "LOGIN", plain("SASL_SSL", "bob"), expected));
        }
        mistakes
    }

    fn renew_under_load(&self) -> Result<()> {
        let topic = "renewed";
        self.cluster.create_topic(topic, 4, &[])?;
        let properties = match self.has_scram_and_acls {
            true => self.scram(512, "scram-secret"),
            false => self.login("SASL_SSL", "PLAIN", "username=bob password=bob"),
        };
        let producer = Producer::new(self.config("LOGIN", &properties)?)?;
        let (start, mut deliveries) = (Instant::now(), Vec::new());
        while start.elapsed() < Duration::from_secs(7) {
            for _ in 0..20 {
                deliveries.push(producer.send_blocking(samples::record(topic, deliveries.len()))?);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        let ledger = Ledger::collect(topic, deliveries);
        ledger.errors().next().cloned().map_or(Ok(()), Err)?;
        // A stalled machine can let a login run out, which costs a retry. So retries are shown, not judged.
        println!("          {} records, {} retries", ledger.outcomes.len(), producer.stats().retries);
        ledger.audit(&self.cluster.bootstrap())
    }
}
