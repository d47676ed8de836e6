//! Who may be served: the Host and Origin checks against DNS rebinding, and the bearer token.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use url::{Host, Url};

use super::oauth::Verifier;
use super::refusal::{JSON, Refusal};
use crate::call::Service;
use crate::config::{HttpSettings, Secret, is_loopback};
use crate::identity::Caller;

/// RFC 9728. The path of the resource follows it.
const METADATA: &str = "/.well-known/oauth-protected-resource";

pub struct Gate {
    service: Arc<Service>,
    settings: HttpSettings,
    verifier: Option<Verifier>,
}

/// Adds the `Caller` to a request that may be served.
pub async fn check(State(gate): State<Arc<Gate>>, mut request: Request, next: Next) -> Response {
    let refusal = match gate.admit(request.headers()).await {
        Ok(caller) => {
            // Nothing further in needs the token, and so nothing there can log it.
            request.headers_mut().remove(header::AUTHORIZATION);
            request.extensions_mut().insert(caller);
            return next.run(request).await;
        }
        Err(refusal) => refusal,
    };
    let challenge = gate.challenge(&refusal, &request);
    let mut response = refusal.into_response();
    response
        .headers_mut()
        .extend(challenge.map(|it| (header::WWW_AUTHENTICATE, it)));
    response
}

/// Adds the routes that tell a client where to sign in. They need no token.
pub fn with_public_routes(mut routes: Router, gate: &Arc<Gate>) -> Router {
    if gate.verifier.is_none() {
        return routes;
    }
    for suffix in ["", "/mcp", "/sse"] {
        let gate = gate.clone();
        let resource = if suffix == "/sse" { "/sse" } else { "/mcp" };
        let describe = async move |headers: HeaderMap| gate.metadata(&headers, resource);
        routes = routes.route(&format!("{METADATA}{suffix}"), get(describe));
    }
    routes
}

impl Gate {
    pub fn new(service: &Arc<Service>, settings: &HttpSettings) -> Arc<Self> {
        Arc::new(Self {
            service: service.clone(),
            settings: settings.clone(),
            verifier: settings.oauth.as_ref().map(Verifier::new),
        })
    }

    pub fn lists_origin(&self, origin: &str) -> bool {
        lists_origin(&self.settings, origin)
    }

    async fn admit(&self, headers: &HeaderMap) -> Result<Caller, Refusal> {
        self.check_host(headers)?;
        let origin = header_text(headers, header::ORIGIN);
        if origin.is_some_and(|origin| !allows_origin(&self.settings, origin)) {
            return Err(Refusal::Origin);
        }
        // A reload may have replaced the static token or the roles.
        let settings = self.service.settings();
        let http = settings.http.as_ref().unwrap_or(&self.settings);
        let given = bearer_token(headers);
        let has_static_token = http.token.is_some() && given.map(Secret::from) == http.token;
        if has_static_token || !http.needs_token() {
            let mut caller = Caller::local();
            if !settings.roles.is_empty() {
                let role = settings.token_role.as_deref().ok_or(Refusal::NoRole)?;
                caller.role = Some(role.into());
            }
            return Ok(caller);
        }
        match (&self.verifier, given) {
            (Some(verifier), Some(token)) => verifier.caller(token, &settings.roles).await,
            (Some(_), None) => Err(Refusal::NotSignedIn),
            (None, _) => Err(Refusal::Token),
        }
    }

    fn check_host(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let host = header_text(headers, header::HOST);
        let is_allowed = host.is_some_and(|host| allows_host(&self.settings, host));
        is_allowed.then_some(()).ok_or(Refusal::Host)
    }

    /// Where the client reached us, with no slash at its end.
    fn base_url(&self, headers: &HeaderMap) -> String {
        if let Some(url) = &self.settings.base_url {
            return url.as_str().trim_end_matches('/').to_owned();
        }
        let host = header_text(headers, header::HOST).unwrap_or_default();
        let url = Url::parse(&format!("http://{host}"));
        url.map(|url| url.origin().ascii_serialization())
            .unwrap_or_default()
    }

    fn challenge(&self, refusal: &Refusal, request: &Request) -> Option<HeaderValue> {
        let error = match refusal {
            Refusal::Token => return Some(HeaderValue::from_static("Bearer")),
            Refusal::NotSignedIn => String::new(),
            Refusal::BadToken(reason) => {
                format!(r#"error="invalid_token", error_description="{reason}", "#)
            }
            Refusal::Claims(claims) => {
                let claims = STANDARD.encode(claims);
                format!(r#"error="insufficient_claims", claims="{claims}", "#)
            }
            // Signing in again gives nobody a role, so that refusal has no challenge.
            Refusal::Scope => r#"error="insufficient_scope", "#.to_owned(),
            _ => return None,
        };
        let scopes = &self.verifier.as_ref()?.settings.scopes;
        let is_sse = matches!(request.uri().path(), "/sse" | "/message");
        let resource = if is_sse { "/sse" } else { "/mcp" };
        let base = self.base_url(request.headers());
        let mut challenge =
            format!(r#"Bearer {error}resource_metadata="{base}{METADATA}{resource}""#);
        if !scopes.is_empty() {
            challenge += &format!(r#", scope="{}""#, scopes.join(" "));
        }
        challenge.try_into().ok()
    }

    fn metadata(&self, headers: &HeaderMap, resource: &str) -> Result<Response, Refusal> {
        self.check_host(headers)?;
        let oauth = self.settings.oauth.as_ref().ok_or(Refusal::Token)?;
        let mut metadata = json!({
            "resource": self.base_url(headers) + resource,
            "authorization_servers": [oauth.issuer],
            "bearer_methods_supported": ["header"],
        });
        if !oauth.scopes.is_empty() {
            metadata["scopes_supported"] = json!(oauth.scopes);
        }
        Ok(([JSON], metadata.to_string()).into_response())
    }
}

/// A header that is not text reads as empty, which no check accepts.
fn header_text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    let value = headers.get(name)?;
    Some(value.to_str().unwrap_or_default())
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header_text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn allows_host(settings: &HttpSettings, authority: &str) -> bool {
    let Some(host) = host_of(authority) else {
        return false;
    };
    // Rebinding needs a name, so any address will do once a token guards the server.
    let is_guarded_address = settings.needs_token() && !matches!(host, Host::Domain(_));
    let base_host = settings.base_url.as_ref().and_then(Url::host);
    let mut listed = settings.allowed_hosts.iter().filter_map(|it| host_of(it));
    is_loopback(&host)
        || is_guarded_address
        || base_host.is_some_and(|base| base == host)
        || listed.any(|allowed| allowed == host)
}

fn lists_origin(settings: &HttpSettings, origin: &str) -> bool {
    let is_same = |allowed: &String| allowed.trim_end_matches('/').eq_ignore_ascii_case(origin);
    settings.allowed_origins.iter().any(is_same)
}

fn allows_origin(settings: &HttpSettings, origin: &str) -> bool {
    if lists_origin(settings, origin) {
        return true;
    }
    let Ok(url) = Url::parse(origin) else {
        return false;
    };
    let base_origin = settings.base_url.as_ref().map(Url::origin);
    url.host().is_some_and(|host| is_loopback(&host.to_owned()))
        || base_origin == Some(url.origin())
}

/// The host of `host[:port]`, in its normal form.
fn host_of(authority: &str) -> Option<Host> {
    let url = Url::parse(&format!("http://{authority}")).ok()?;
    Some(url.host()?.to_owned())
}
