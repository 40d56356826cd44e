//! What the `sasl.*` keys ask for.

use std::path::PathBuf;
use std::time::Duration;

use super::foreign::OTHER_TOKEN_SOURCE;
use super::jaas::Jaas;
use super::key::Key;
use super::keys::*;
use super::tls::Store;
use super::{Config, Secret, TokenProvider, invalid, needs_feature, repeated};
use crate::error::Result;

/// JAAS options for Kerberos and logging, and Strimzi's for timeouts, retries and a token's claims.
const IGNORED: &[&str] = &[
    "serviceName",
    "debug",
    "awsDebugCreds",
    "oauth.access.token.is.jwt",
    "oauth.username.claim",
    "oauth.fallback.username.claim",
    "oauth.fallback.username.prefix",
    "oauth.max.token.expiry.seconds",
    "oauth.connect.timeout.seconds",
    "oauth.read.timeout.seconds",
    "oauth.http.retries",
    "oauth.http.retry.pause.millis",
    "oauth.enable.metrics",
    "oauth.config.id",
];

#[derive(Debug, Clone)]
pub(crate) enum Sasl {
    Plain(User),
    #[cfg(feature = "scram")]
    Scram(ScramHash, User),
    Bearer {
        source: TokenSource,
        extensions: Vec<(String, String)>,
    },
}

#[derive(Debug, Clone)]
pub(crate) struct User {
    pub name: String,
    pub password: Secret,
    /// Whether these are the id and HMAC of one of Kafka's delegation tokens.
    #[cfg_attr(not(feature = "scram"), expect(dead_code))]
    pub is_token: bool,
}

#[cfg(feature = "scram")]
#[derive(Debug, Clone, Copy)]
pub(crate) enum ScramHash {
    Sha256,
    Sha512,
}

#[derive(Debug, Clone)]
pub(crate) enum TokenSource {
    Provider(TokenProvider),
    Fixed(Secret),
    File(PathBuf),
    /// An unsigned token for this principal.
    Unsecured(String),
    #[cfg_attr(not(feature = "oidc"), expect(dead_code))]
    Oidc(Box<Oidc>),
    #[cfg_attr(not(feature = "msk-iam"), expect(dead_code))]
    MskIam(MskIam),
}

#[derive(Debug, Clone)]
#[cfg_attr(not(feature = "oidc"), expect(dead_code))]
pub(crate) struct Oidc {
    pub url: String,
    pub client_id: String,
    pub client_secret: Secret,
    pub scope: Option<String>,
    pub audience: Option<String>,
    pub urlencode: bool,
    pub trust: Option<Store>,
    pub connect_timeout: Duration,
    pub read_timeout: Duration,
}

#[derive(Debug, Clone)]
#[cfg_attr(not(feature = "msk-iam"), expect(dead_code))]
pub(crate) struct MskIam {
    /// From the brokers' names, if they give it.
    pub region: Option<String>,
    pub profile: Option<String>,
    pub role: Option<String>,
    pub session_name: Option<String>,
}

/// Each JAAS option is taken out as it is used, so what is left was not understood.
struct Reader<'a> {
    config: &'a Config,
    jaas: Jaas,
}

impl Config {
    pub(super) fn sasl_settings(&self) -> Result<Option<Sasl>> {
        if !self.effective(PROTOCOL).starts_with("SASL") {
            let credentials = [JAAS, USERNAME, PASSWORD, TOKEN_URL];
            self.refuse_if_forgotten(&credentials, "SASL_SSL or SASL_PLAINTEXT")?;
            return match self.token_provider {
                Some(_) => Err(invalid("a token provider needs security.protocol=SASL_SSL or SASL_PLAINTEXT")),
                None => Ok(None),
            };
        }
        let jaas = self.given(JAAS).map(Jaas::parse).transpose()?.unwrap_or_default();
        let mut reader = Reader { config: self, jaas };
        let sasl = reader.mechanism()?;
        match reader.jaas.options.keys().find(|name| !IGNORED.contains(&name.as_str())) {
            Some(name) => Err(reader.jaas.unknown_option(name)),
            None => Ok(Some(sasl)),
        }
    }
}

impl Reader<'_> {
    fn mechanism(&mut self) -> Result<Sasl> {
        const CHOICES: &str = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM";
        let mechanism = self.config.given(MECHANISM);
        if mechanism == Some("GSSAPI") || self.jaas.module == "Krb5LoginModule" {
            return Err(invalid(format!("Kerberos (sasl.mechanism=GSSAPI) is not supported; use {CHOICES}")));
        }
        let mechanism = mechanism.ok_or_else(|| invalid(format!("sasl.mechanism is not set; use {CHOICES}")))?;
        if self.config.token_provider.is_some() && mechanism != "OAUTHBEARER" {
            return Err(invalid(format!(
                "a token provider contradicts sasl.mechanism={mechanism}: it needs OAUTHBEARER"
            )));
        }
        let is_msk = self.names_msk_handler(mechanism)?;
        match mechanism {
            "AWS_MSK_IAM" => self.bearer(Self::msk_iam),
            "OAUTHBEARER" if is_msk => self.bearer(Self::msk_iam),
            "OAUTHBEARER" => self.bearer(Self::token_source),
            "PLAIN" => self.user().map(Sasl::Plain),
            #[cfg(feature = "scram")]
            "SCRAM-SHA-256" => Ok(Sasl::Scram(ScramHash::Sha256, self.user()?)),
            #[cfg(feature = "scram")]
            "SCRAM-SHA-512" => Ok(Sasl::Scram(ScramHash::Sha512, self.user()?)),
            other => Err(needs_feature(other, "scram")),
        }
    }

    /// Whether a callback handler is Amazon MSK's. Fails on a handler whose work is not built in.
    fn names_msk_handler(&self, mechanism: &str) -> Result<bool> {
        let mut is_msk = false;
        for key in [LOGIN_HANDLER, CLIENT_HANDLER] {
            match self.config.given(key).and_then(|class| class.rsplit('.').next()) {
                Some("IAMClientCallbackHandler" | "IAMOAuthBearerLoginCallbackHandler") => is_msk = true,
                Some("OAuthBearerLoginCallbackHandler" | "JaasClientOauthLoginCallbackHandler") | None => {}
                // The provider does the handler's work.
                Some(_) if self.config.token_provider.is_some() => {}
                Some(class) => {
                    let (name, class) = (key.name, repeated(class));
                    let advice = if mechanism == "OAUTHBEARER" { OTHER_TOKEN_SOURCE } else { "remove the key" };
                    return Err(invalid(format!("{name}: the Java class {class} cannot run here; {advice}")));
                }
            }
        }
        Ok(is_msk)
    }

    fn option(&mut self, names: &[&str]) -> Option<String> {
        names.iter().filter_map(|name| self.jaas.options.remove(*name)).last()
    }

    /// A setting that has both a key and JAAS options.
    fn either(&mut self, key: &Key, options: &[&str]) -> Result<Option<String>> {
        match (self.config.given(key), self.option(options)) {
            (Some(one), Some(other)) if one != other => {
                Err(invalid(format!("{} contradicts {} in sasl.jaas.config", self.config.name(key), options[0])))
            }
            (one, other) => Ok(other.or(one.map(Into::into))),
        }
    }

    fn required(&mut self, key: &Key, options: &[&str]) -> Result<String> {
        let mechanism = self.config.effective(MECHANISM);
        let missing = || invalid(format!("{mechanism} needs {}, or {} in sasl.jaas.config", key.name, options[0]));
        let value = self.either(key, options)?.filter(|value| !value.is_empty()).ok_or_else(missing)?;
        // PLAIN separates its fields with NUL.
        if value.contains('\0') { Err(invalid(format!("{} holds a NUL character", key.name))) } else { Ok(value) }
    }

    fn user(&mut self) -> Result<User> {
        Ok(User {
            name: self.required(USERNAME, &["username"])?,
            password: Secret(self.required(PASSWORD, &["password"])?),
            is_token: self.option(&["tokenauth"]).is_some_and(|value| value.eq_ignore_ascii_case("true")),
        })
    }

    fn bearer(&mut self, source: fn(&mut Self) -> Result<TokenSource>) -> Result<Sasl> {
        // librdkafka's options for unsigned tokens mirror Java's JAAS options.
        for pair in self.config.given(OAUTH_UNSECURED).unwrap_or_default().split_whitespace() {
            let (name, value) =
                pair.split_once('=').ok_or_else(|| invalid("sasl.oauthbearer.config takes name=value pairs"))?;
            self.jaas.options.insert(name.into(), value.into());
        }
        Ok(Sasl::Bearer { source: source(self)?, extensions: self.extensions()? })
    }

    fn extensions(&mut self) -> Result<Vec<(String, String)>> {
        let listed = self.config.given(OAUTH_EXTENSIONS).into_iter().flat_map(|list| list.split(','));
        let listed = listed.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let mut extensions: Vec<_> =
            listed.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).collect();
        self.jaas.options.retain(|name, value| {
            let prefixes = ["extension_", "unsecuredLoginExtension_", "oauth.sasl.extension."];
            let name = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix));
            extensions.extend(name.map(|name| (name.into(), value.clone())));
            name.is_none()
        });
        // RFC 7628's grammar. Anything else could end one field and begin another.
        let is_legal = |(name, value): &(String, String)| {
            let is_name = !name.is_empty() && name != "auth" && name.bytes().all(|byte| byte.is_ascii_alphabetic());
            is_name && !value.is_empty() && value.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        };
        match extensions.iter().position(|extension| !is_legal(extension)) {
            Some(index) => {
                Err(invalid(format!("SASL extension {} needs a name of letters and a printable value", index + 1)))
            }
            None => Ok(extensions),
        }
    }

    fn token_source(&mut self) -> Result<TokenSource> {
        let url = self.either(TOKEN_URL, &["oauth.token.endpoint.uri"])?;
        match (&self.config.token_provider, url) {
            (Some(_), Some(_)) => Err(invalid(format!("a token provider contradicts {}: give one", TOKEN_URL.name))),
            (Some(provider), None) => Ok(TokenSource::Provider(provider.clone())),
            (None, Some(url)) => match url.strip_prefix("file:") {
                Some(path) => Ok(TokenSource::File(path.strip_prefix("//").unwrap_or(path).into())),
                None => self.oidc(url),
            },
            (None, None) => (self.option(&["oauth.access.token"]).map(|token| TokenSource::Fixed(Secret(token))))
                .or_else(|| self.option(&["oauth.access.token.location"]).map(|path| TokenSource::File(path.into())))
                .or_else(|| self.option(&["unsecuredLoginStringClaim_sub", "principal"]).map(TokenSource::Unsecured))
                .ok_or_else(|| {
                    let url = TOKEN_URL.name;
                    invalid(format!(
                        "OAUTHBEARER needs {url} (an https: or file: URL) or, in the library, a token provider"
                    ))
                }),
        }
    }

    fn oidc(&mut self, url: String) -> Result<TokenSource> {
        if !cfg!(feature = "oidc") {
            return Err(needs_feature(TOKEN_URL.name, "oidc"));
        }
        if !(url.starts_with("https://") || url.starts_with("http://")) || url.contains('@') {
            return Err(invalid(format!("{} takes an https:, http: or file: URL without a password", TOKEN_URL.name)));
        }
        self.option(&["ssl.truststore.type", "oauth.ssl.truststore.type"]);
        let password = self.option(&["ssl.truststore.password", "oauth.ssl.truststore.password"]).map(Secret);
        let trust = self.either(OAUTH_CA, &["ssl.truststore.location", "oauth.ssl.truststore.location"])?;
        let trust = trust
            .filter(|path| path != "probe")
            .map(|path| Store::at("the token endpoint's trust store", &path, password));
        let inline = self.config.store(OAUTH_CA, Some(OAUTH_CA_PEM), TRUSTSTORE_PASSWORD)?;
        Ok(TokenSource::Oidc(Box::new(Oidc {
            url,
            client_id: self.required(OAUTH_CLIENT, &["clientId", "oauth.client.id"])?,
            client_secret: Secret(self.required(OAUTH_SECRET, &["clientSecret", "oauth.client.secret"])?),
            scope: self.either(OAUTH_SCOPE, &["scope", "oauth.scope"])?,
            audience: self.option(&["oauth.audience"]),
            urlencode: self.config.value(OAUTH_URLENCODE),
            trust: trust.or(inline),
            connect_timeout: self.config.duration(OAUTH_CONNECT_TIMEOUT),
            read_timeout: self.config.duration(OAUTH_READ_TIMEOUT),
        })))
    }

    fn msk_iam(&mut self) -> Result<TokenSource> {
        if !cfg!(feature = "msk-iam") {
            return Err(needs_feature("Amazon MSK's IAM login", "msk-iam"));
        }
        // As in b-1.name.abc123.c2.kafka.eu-west-1.amazonaws.com.
        let hosts = self.config.effective(BOOTSTRAP);
        let region = hosts.split_once(".amazonaws.com").and_then(|(host, _)| host.rsplit('.').next());
        let sts_region = self.option(&["awsStsRegion"]);
        Ok(TokenSource::MskIam(MskIam {
            region: region.map(Into::into).or(sts_region),
            profile: self.option(&["awsProfileName"]),
            role: self.option(&["awsRoleArn"]),
            session_name: self.option(&["awsRoleSessionName"]),
        }))
    }
}
