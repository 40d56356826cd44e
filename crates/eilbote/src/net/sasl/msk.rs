//! Amazon MSK's IAM login: the token is a presigned URL for the action `kafka-cluster:Connect`.

use std::time::{Duration, SystemTime};

use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use base64::prelude::*;

use super::failed;
use crate::Token;
use crate::config::sasl::MskIam;
use crate::error::{BoxError, Result};

const LIFETIME: Duration = Duration::from_secs(900);

pub(super) fn fetch(msk: &MskIam) -> Result<Token> {
    let token = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (credentials, region) = runtime.block_on(credentials(msk))?;
        presign(credentials, region.as_ref(), SystemTime::now())
    };
    token().map_err(|cause| {
        // The SDK's errors keep their reasons in their sources.
        let causes = std::iter::successors(Some(&*cause as &dyn std::error::Error), |cause| cause.source());
        failed(causes.fold("cannot sign in to AWS".to_owned(), |message, cause| format!("{message}: {cause}")))
    })
}

async fn credentials(msk: &MskIam) -> Result<(Credentials, Region), BoxError> {
    let http = aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https();
    let mut loader = aws_config::defaults(BehaviorVersion::latest()).http_client(http);
    if let Some(region) = &msk.region {
        loader = loader.region(Region::new(region.clone()));
    }
    if let Some(profile) = &msk.profile {
        loader = loader.profile_name(profile);
    }
    let config = loader.load().await;
    let region = config.region().ok_or("the brokers' names give no region; set AWS_REGION")?.clone();
    let credentials = match &msk.role {
        Some(role) => {
            // The name is part of the principal, which must stay the same when a login is renewed.
            let role = AssumeRoleProvider::builder(role).session_name(msk.session_name.as_deref().unwrap_or("eilbote"));
            role.configure(&config).build().await.provide_credentials().await?
        }
        None => config.credentials_provider().ok_or("no source of credentials")?.provide_credentials().await?,
    };
    Ok((credentials, region))
}

fn presign(credentials: Credentials, region: &str, now: SystemTime) -> Result<Token, BoxError> {
    let lifetime =
        credentials.expiry().map_or(LIFETIME, |end| end.duration_since(now).unwrap_or_default().min(LIFETIME));
    let mut settings = SigningSettings::default();
    (settings.signature_location, settings.expires_in) = (SignatureLocation::QueryParams, Some(LIFETIME));
    let identity = credentials.into();
    let signer = SigningParams::builder().identity(&identity).region(region).name("kafka-cluster").time(now);
    let url = format!("https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect");
    let request = SignableRequest::new("GET", &url, std::iter::empty(), SignableBody::Bytes(&[]))?;
    let signed = sign(request, &signer.settings(settings).build()?.into())?;
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(signed.output().params())
        .append_pair("User-Agent", concat!("eilbote/", env!("CARGO_PKG_VERSION")))
        .finish();
    Ok(Token::new(BASE64_URL_SAFE_NO_PAD.encode(format!("{url}&{query}")), lifetime))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_token_is_a_presigned_url_that_ends_with_the_credentials() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000);
        let credentials = Credentials::new("AKID", "secret", Some("a/b+c=".into()), Some(now + LIFETIME / 3), "test");
        let token = presign(credentials, "eu-west-1", now).unwrap();
        let url = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(&token.value.0).unwrap()).unwrap();
        assert!(url.starts_with("https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect&"), "{url}");
        assert!(url.contains("&X-Amz-Security-Token=a%2Fb%2Bc%3D&"), "{url}");
        // What Amazon's own signer for Python gives for the same input.
        assert!(
            url.contains("&X-Amz-Signature=9c793d705bb23a488dd8118b86ef1d479bbbebd8907ff26d4229d66e456c953d&"),
            "{url}"
        );
        assert_eq!(token.lifetime, LIFETIME / 3);
    }
}
