//! Who a bearer token stands for, where an OAuth issuer signed it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Validation, decode, decode_header};
use serde_json::Value;

use super::keys::{IssuerIsDown, Keys};
use super::refusal::Refusal;
use crate::config::{NoRole, OAuthSettings, Role};
use crate::identity::{Caller, LatestToken};
use crate::sync::locked;

/// For clocks that disagree.
const LEEWAY_SECONDS: f64 = 30.0;
const MAX_NAME_BYTES: usize = 255;
/// A client asks for these, and an access token need not list them.
const ONLY_ASKED: [&str; 4] = ["offline_access", "openid", "profile", "email"];

pub struct Verifier {
    pub settings: OAuthSettings,
    keys: Arc<Keys>,
    /// By caller, for as long as a call or a pool holds one.
    tokens: Mutex<HashMap<Caller, Weak<LatestToken>>>,
}

impl Verifier {
    pub fn new(settings: &OAuthSettings) -> Self {
        Self {
            settings: settings.clone(),
            keys: Keys::of(&settings.issuer),
            tokens: Mutex::default(),
        }
    }

    pub async fn caller(&self, token: &str, roles: &[Role]) -> Result<Caller, Refusal> {
        let claims = self.claims(token).await?;
        let name = claims[&self.settings.user_claim].as_str();
        let name = name.filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len()));
        let name = name.ok_or(Refusal::BadToken("it names no user"))?;
        let is_id_token = claims.get("nonce").or(claims.get("at_hash")).is_some();
        if is_id_token && scopes_in(&claims).is_empty() {
            return Err(Refusal::BadToken("it is an ID token, and no access token"));
        }
        if !has_scopes(&claims, &self.settings.scopes) {
            return Err(Refusal::Scope);
        }
        // The prefix keeps any user from being taken for the local one.
        let mut caller = Caller::named(&format!("oauth:{name}"));
        if !roles.is_empty() {
            let role = Role::choose(roles, &claims).map_err(|cause| match cause {
                NoRole::NoneMatches => Refusal::NoRole,
                NoRole::GroupsLeftOut => Refusal::TooManyGroups,
            })?;
            caller.role = Some(role.name.as_str().into());
        }
        let latest = self.remember(&caller, token);
        if let Some(claims) = latest.take_challenge() {
            return Err(Refusal::Claims(claims));
        }
        caller.token = Some(latest);
        Ok(caller)
    }

    async fn claims(&self, token: &str) -> Result<Value, Refusal> {
        let header =
            decode_header(token).map_err(|_| Refusal::BadToken("it is not a signed JWT"))?;
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(Refusal::BadToken("it is signed with a shared secret"));
        }
        if header.crit.is_some() {
            return Err(Refusal::BadToken("it needs an extension of JWT"));
        }
        let mut rules = Validation::new(header.alg);
        rules.set_issuer(&spellings_of(&self.settings.issuer));
        rules.set_audience(&self.settings.audiences);
        rules.set_required_spec_claims(&["iss", "aud"]);
        // The library cannot read a fraction of a second while serde_json keeps numbers exact.
        rules.validate_exp = false;

        let keys = self.keys.with_id(header.kid.as_deref()).await;
        let keys = keys.map_err(|IssuerIsDown| Refusal::IssuerIsDown)?;
        let mut reason = "no key of the issuer signed it";
        for key in keys
            .iter()
            .filter(|key| key.family() == header.alg.family())
        {
            match decode::<Value>(token, key, &rules).map_err(|error| error.into_kind()) {
                Ok(verified) if verified.claims["iss"].is_string() => {
                    return current(verified.claims);
                }
                Ok(_) | Err(ErrorKind::InvalidIssuer) => reason = "it is from another issuer",
                Err(ErrorKind::InvalidAudience) => reason = "it is for another audience",
                Err(ErrorKind::MissingRequiredClaim(_)) => reason = "it lacks iss or aud",
                Err(_) => {}
            }
        }
        Err(Refusal::BadToken(reason))
    }

    fn remember(&self, caller: &Caller, token: &str) -> Arc<LatestToken> {
        let mut tokens = locked(&self.tokens);
        if let Some(latest) = tokens.get(caller).and_then(Weak::upgrade) {
            latest.set(token.into());
            return latest;
        }
        tokens.retain(|_, latest| latest.strong_count() > 0);
        let latest = Arc::new(LatestToken::new(token.into()));
        tokens.insert(caller.clone(), Arc::downgrade(&latest));
        latest
    }
}

fn current(claims: Value) -> Result<Value, Refusal> {
    let now = jiff::Timestamp::now().as_second() as f64;
    let has_begun = |start: &Value| {
        start
            .as_f64()
            .is_some_and(|start| start <= now + LEEWAY_SECONDS)
    };
    match claims["exp"].as_f64() {
        None => Err(Refusal::BadToken("it has no expiry")),
        Some(expiry) if expiry < now - LEEWAY_SECONDS => Err(Refusal::BadToken("it has expired")),
        _ if !claims.get("nbf").is_none_or(has_begun) => {
            Err(Refusal::BadToken("it is not valid yet"))
        }
        _ => Ok(claims),
    }
}

/// With a slash at its end or without. Entra ID signs a tenant's tokens of version 1 with the same keys, under another name.
fn spellings_of(issuer: &str) -> Vec<String> {
    let bare = issuer.trim_end_matches('/');
    let mut spellings = vec![bare.to_owned(), format!("{bare}/")];
    let path = bare.strip_prefix("https://login.microsoftonline.com/");
    if let Some(tenant) = path.and_then(|path| path.strip_suffix("/v2.0")) {
        spellings.push(format!("https://sts.windows.net/{tenant}/"));
    }
    spellings
}

fn has_scopes(claims: &Value, scopes: &[String]) -> bool {
    let is_only_asked = |scope: &String| ONLY_ASKED.contains(&scope.as_str());
    // With no other scope, waiving these would let in a token that holds nothing.
    let may_waive = !scopes.iter().all(is_only_asked);
    let is_met = |scope: &String| (may_waive && is_only_asked(scope)) || has_scope(claims, scope);
    scopes.iter().all(is_met)
}

/// A client asks Entra ID for `https://host/mcp/use`, and the token then says only `use`.
fn has_scope(claims: &Value, scope: &str) -> bool {
    let short = scope.rsplit_once('/').map(|(_, last)| last);
    let mut held = scopes_in(claims);
    // An application that signs in as itself has its permissions as roles.
    if held.is_empty() && is_of_application(claims) {
        held = words_in(&claims["roles"]);
    }
    match short {
        // This stands for whatever was granted. Any application in a tenant can get a token with nothing in it.
        Some(".default") => !held.is_empty(),
        Some(short) if scope.contains("://") && held.contains(&short) => true,
        _ => held.contains(&scope),
    }
}

/// As Entra ID marks it.
fn is_of_application(claims: &Value) -> bool {
    claims["idtyp"] == "app" || (claims["oid"].is_string() && claims["oid"] == claims["sub"])
}

fn scopes_in(claims: &Value) -> Vec<&str> {
    [words_in(&claims["scope"]), words_in(&claims["scp"])].concat()
}

fn words_in(claim: &Value) -> Vec<&str> {
    match claim {
        Value::String(words) => words.split_whitespace().collect(),
        Value::Array(words) => words.iter().filter_map(Value::as_str).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_scopes_always_requires_something() {
        let takes = |held: &str, listed: [&str; 2]| {
            has_scopes(
                &serde_json::json!({"scp": held}),
                &listed.map(str::to_owned),
            )
        };
        assert!(takes("use", ["use", "openid"]));
        assert!(takes("profile openid", ["openid", "profile"]));
        assert!(!takes("", ["openid", "profile"]));
    }

    #[test]
    fn only_the_same_tenant_has_a_name_of_version_1() {
        let spellings = spellings_of("https://login.microsoftonline.com/abc/v2.0/");
        assert_eq!(spellings[2], "https://sts.windows.net/abc/");
        assert_eq!(spellings_of("https://id.example/abc/v2.0").len(), 2);
    }
}
