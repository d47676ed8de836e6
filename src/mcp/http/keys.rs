//! The issuer's signing keys: found through its metadata, kept, and fetched again when they rotate.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use url::Url;

use crate::config::is_safe_to_fetch;
use crate::sync::locked;

const REFRESH_AFTER: Duration = Duration::from_secs(15 * 60);
/// While the issuer is down, the keys at hand serve for this long.
const USABLE_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// Anyone can send a token with an unknown key, so that must not make us ask more often than this.
const LEAST_GAP: Duration = Duration::from_secs(5);
const FETCH_TIME: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 1 << 20;

pub struct Keys {
    issuer: String,
    known: Mutex<Option<Arc<KeySet>>>,
    /// When the latest attempt ended, and whether it succeeded. Only its holder may fetch.
    attempt: tokio::sync::Mutex<Option<(Instant, bool)>>,
}

pub struct IssuerIsDown;

struct KeySet {
    /// As it spells its own name.
    issuer: String,
    /// Each with its id.
    keys: Vec<(Option<String>, DecodingKey)>,
    fetched: Instant,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    jwks_uri: String,
}

#[derive(Deserialize)]
struct Published {
    keys: Vec<serde_json::Value>,
}

impl Keys {
    pub fn of(issuer: &str) -> Arc<Self> {
        Arc::new(Self {
            issuer: issuer.to_owned(),
            known: Mutex::default(),
            attempt: Default::default(),
        })
    }

    /// The keys that may have signed a token which names this one.
    pub async fn with_id(
        self: &Arc<Self>,
        id: Option<&str>,
    ) -> Result<Vec<DecodingKey>, IssuerIsDown> {
        let (found, age) = self.at_hand(id);
        if !found.is_empty() {
            if age > REFRESH_AFTER && self.attempt.try_lock().is_ok() {
                tokio::spawn(self.clone().refresh());
            }
            return Ok(found);
        }
        // In a task of its own, so that a client who leaves does not end it for the others.
        let has_answered = tokio::spawn(self.clone().refresh()).await.unwrap_or(false);
        if !has_answered {
            return Err(IssuerIsDown);
        }
        Ok(self.at_hand(id).0)
    }

    fn at_hand(&self, id: Option<&str>) -> (Vec<DecodingKey>, Duration) {
        let known = locked(&self.known).clone();
        let Some(known) = known.filter(|it| it.fetched.elapsed() < USABLE_FOR) else {
            return Default::default();
        };
        let matching = known
            .keys
            .iter()
            .filter(|(own, _)| id.is_none() || own.as_deref() == id);
        (
            matching.map(|(_, key)| key.clone()).collect(),
            known.fetched.elapsed(),
        )
    }

    async fn refresh(self: Arc<Self>) -> bool {
        let mut attempt = self.attempt.lock().await;
        if let Some((_, has_answered)) = attempt.filter(|(ended, _)| ended.elapsed() < LEAST_GAP) {
            return has_answered;
        }
        let fetched = self.fetch_in_time().await;
        *attempt = Some((Instant::now(), fetched.is_ok()));
        match fetched {
            Ok(keys) => *locked(&self.known) = Some(Arc::new(keys)),
            Err(cause) => {
                tracing::warn!(
                    issuer = self.issuer,
                    cause,
                    "could not get the issuer's keys"
                );
                return false;
            }
        }
        true
    }

    async fn fetch_in_time(&self) -> Result<KeySet, String> {
        let fetched = tokio::time::timeout(FETCH_TIME, self.fetch()).await;
        fetched.unwrap_or_else(|_| Err("it did not answer".to_owned()))
    }

    async fn fetch(&self) -> Result<KeySet, String> {
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let client = client.build().map_err(|error| error.to_string())?;
        let metadata = self.metadata(&client).await?;
        if metadata.issuer.trim_end_matches('/') != self.issuer.trim_end_matches('/') {
            return Err(another_name(&metadata.issuer));
        }
        let published: Published = get(&client, &metadata.jwks_uri).await?;
        Ok(KeySet {
            issuer: metadata.issuer,
            keys: published.keys.into_iter().filter_map(signing_key).collect(),
            fetched: Instant::now(),
        })
    }

    /// OpenID Connect puts its well-known name after the issuer's path, and RFC 8414 before it.
    async fn metadata(&self, client: &reqwest::Client) -> Result<Metadata, String> {
        let issuer = self.issuer.trim_end_matches('/');
        let first = get(
            client,
            &format!("{issuer}/.well-known/openid-configuration"),
        )
        .await;
        let Err(cause) = first else {
            return first;
        };
        let mut url = Url::parse(issuer).map_err(|error| error.to_string())?;
        let path = url.path().trim_end_matches('/').to_owned();
        url.set_path(&format!("/.well-known/oauth-authorization-server{path}"));
        get(client, url.as_str()).await.map_err(|_| cause)
    }
}

/// How many keys the issuer signs with, or what would keep a client from signing in.
pub async fn count_keys(issuer: &str) -> Result<usize, String> {
    let published = Keys::of(issuer).fetch_in_time().await?;
    // Clients are given our spelling, and RFC 8414 has them refuse an issuer that uses another.
    if published.issuer != issuer {
        return Err(another_name(&published.issuer));
    }
    match published.keys.len() {
        0 => Err("it publishes no key for signatures".to_owned()),
        count => Ok(count),
    }
}

fn another_name(issuer: &str) -> String {
    format!("it calls itself {issuer}; set MCP_OAUTH_ISSUER to that")
}

/// A key of a kind that we do not know must not spoil the others.
fn signing_key(published: serde_json::Value) -> Option<(Option<String>, DecodingKey)> {
    let jwk: Jwk = serde_json::from_value(published).ok()?;
    let purpose = jwk.common.public_key_use.as_ref();
    let key = DecodingKey::from_jwk(&jwk).ok()?;
    let is_for_signatures = purpose.is_none_or(|purpose| *purpose == PublicKeyUse::Signature);
    is_for_signatures.then_some((jwk.common.key_id, key))
}

async fn get<T: DeserializeOwned>(client: &reqwest::Client, url: &str) -> Result<T, String> {
    if !Url::parse(url).is_ok_and(|url| is_safe_to_fetch(&url)) {
        return Err(format!("{url} is not an https:// URL"));
    }
    let in_words = |error: reqwest::Error| error.to_string();
    let response = client.get(url).send().await.map_err(in_words)?;
    let mut response = response.error_for_status().map_err(in_words)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(in_words)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BYTES {
            return Err(format!("{url} gives more than 1 MB"));
        }
    }
    serde_json::from_slice(&body).map_err(|error| format!("{url}: {error}"))
}
