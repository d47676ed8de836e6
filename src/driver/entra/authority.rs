//! Where tokens come from, and the one form of request that each of its endpoints takes.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use url::Url;

use crate::config::{Secret, is_safe_to_fetch};
use crate::driver::failure::Failure;

const REQUEST_TIME: Duration = Duration::from_secs(30);
const RENEW_SECONDS_BEFORE_EXPIRY: i64 = 300;

/// Each Azure cloud has an authority of its own, which issues tokens for that cloud's SQL domain.
const CLOUDS: [(&str, &str, &str); 3] = [
    (
        ".usgovcloudapi.net",
        "https://login.microsoftonline.us",
        "https://database.usgovcloudapi.net/.default",
    ),
    (
        ".chinacloudapi.cn",
        "https://login.chinacloudapi.cn",
        "https://database.chinacloudapi.cn/.default",
    ),
    (
        "",
        "https://login.microsoftonline.com",
        "https://database.windows.net/.default",
    ),
];

#[derive(Clone)]
pub struct Authority {
    /// With the tenant.
    pub(super) url: Url,
    pub(super) scope: &'static str,
}

#[derive(Clone)]
pub struct Token {
    pub secret: Secret,
    /// In seconds since 1970. A token that does not say is used once.
    pub expires: Option<i64>,
}

/// What any of the endpoints may answer.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Answer {
    pub access_token: Option<String>,
    pub refresh_token: Option<String>,
    pub expires_in: Option<i64>,
    pub device_code: Option<String>,
    pub user_code: String,
    pub verification_uri: String,
    pub interval: Option<u64>,
    pub error: String,
    error_description: String,
    /// What Conditional Access demands, as JSON.
    pub claims: Option<String>,
    #[serde(skip)]
    status: u16,
}

/// The authority and the scope for a database server.
pub(super) fn cloud_of(host: &str) -> (&'static str, &'static str) {
    let host = host.to_ascii_lowercase();
    let cloud = CLOUDS.iter().find(|cloud| host.ends_with(cloud.0));
    let (_, authority, scope) = cloud.expect("every host ends with nothing");
    (authority, scope)
}

impl Authority {
    pub fn of(host: &str, tenant: &str) -> Result<Self, Failure> {
        let (usual, scope) = cloud_of(host);
        let named = std::env::var("AZURE_AUTHORITY_HOST").unwrap_or_else(|_| usual.to_owned());
        let url = Url::parse(&named).ok().filter(is_safe_to_fetch);
        let url = url.ok_or_else(|| Failure::NoToken {
            cause: "AZURE_AUTHORITY_HOST is not an https address.".to_owned(),
        })?;
        Ok(Self {
            url: with_segments(url, &[tenant]),
            scope,
        })
    }

    pub(super) fn endpoint(&self, name: &str) -> Url {
        with_segments(self.url.clone(), &["oauth2", "v2.0", name])
    }

    /// A refusal is an answer too. An error says nothing about the identity.
    pub(super) async fn ask(
        &self,
        endpoint: &str,
        form: &[(&str, &str)],
    ) -> Result<Answer, Failure> {
        let form = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(form)
            .finish();
        let posted = post(self.endpoint(endpoint), form).await;
        let (status, body) = posted.map_err(|error| Failure::TokenServiceUnreachable {
            cause: error.to_string(),
        })?;
        let answer = Answer {
            status: status.as_u16(),
            ..serde_json::from_slice(&body).unwrap_or_default()
        };
        if status.is_server_error() || status == reqwest::StatusCode::TOO_MANY_REQUESTS {
            let cause = answer.reason();
            return Err(Failure::TokenServiceUnreachable { cause });
        }
        Ok(answer)
    }
}

impl Answer {
    pub fn reason(&self) -> String {
        let reason = self.error_description.lines().next().unwrap_or(&self.error);
        format!("Entra ID answered {}. {reason}", self.status)
    }

    pub fn token(&self) -> Result<Token, Failure> {
        let Some(secret) = &self.access_token else {
            let cause = self.reason();
            return Err(Failure::NoToken { cause });
        };
        let now = Timestamp::now().as_second();
        Ok(Token {
            secret: secret.as_str().into(),
            expires: self.expires_in.map(|seconds| now.saturating_add(seconds)),
        })
    }
}

impl Token {
    pub fn is_reusable(&self) -> bool {
        let soon = Timestamp::now().as_second() + RENEW_SECONDS_BEFORE_EXPIRY;
        self.expires.is_some_and(|expires| expires > soon)
    }
}

fn with_segments(mut url: Url, segments: &[&str]) -> Url {
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

async fn post(url: Url, form: String) -> reqwest::Result<(reqwest::StatusCode, Vec<u8>)> {
    let client = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .timeout(REQUEST_TIME)
        .build()?;
    let request = client
        .post(url)
        .header("content-type", "application/x-www-form-urlencoded");
    let response = request.body(form).send().await?;
    Ok((response.status(), response.bytes().await?.into()))
}
