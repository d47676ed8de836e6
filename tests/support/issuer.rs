//! An OAuth issuer on loopback, which publishes its keys and exchanges tokens as Entra ID does.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use mssql_mcp::identity::Digest;
use serde_json::{Value, json};

use super::client::Settings;

pub const AUDIENCE: &str = "https://mcp.example/mcp";

pub struct Issuer {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// Only the last is published, and its position is its id.
    keys: Vec<EncodingKey>,
    pub is_down: bool,
    pub key_requests: usize,
}

impl Issuer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let issuer = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        issuer.rotate();
        let (url, state) = (issuer.url.clone(), issuer.state.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let _ = answer(stream, &url, &state);
            }
        });
        issuer
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn rotate(&self) {
        const PKCS8_OF_P256: &str =
            "3041020100301306072a8648ce3d020106082a8648ce3d030107042730250201010420";
        let secret = Digest::of(&(&self.url, self.state().keys.len())).hex();
        let key = hex::decode(format!("{PKCS8_OF_P256}{secret}")).unwrap();
        self.state().keys.push(EncodingKey::from_ec_der(&key));
    }

    pub fn guarding(&self, settings: Settings) -> Settings {
        settings
            .with("MCP_TRANSPORT", "http")
            .with("MCP_HTTP_PORT", 0)
            .with("MCP_OAUTH_ISSUER", &self.url)
            .with("MCP_OAUTH_AUDIENCE", AUDIENCE)
    }

    /// Valid claims, with `changes` over them. A null removes one.
    pub fn claims(&self, changes: Value) -> Value {
        let expiry = jiff::Timestamp::now().as_second() + 3_600;
        let mut claims = json!({"iss": self.url, "aud": AUDIENCE, "exp": expiry, "sub": "ann"});
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        claims
    }

    pub fn token(&self, changes: Value) -> String {
        let state = self.state();
        let mut header = Header::new(Algorithm::ES256);
        header.kid = Some(state.keys.len().to_string());
        jsonwebtoken::encode(&header, &self.claims(changes), state.keys.last().unwrap()).unwrap()
    }
}

fn answer(stream: TcpStream, url: &str, state: &Mutex<State>) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    let lines = stream.by_ref().lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let length = |line: &String| line.strip_prefix("content-length: ")?.parse().ok();
    let mut body = vec![0; head.iter().find_map(length).unwrap_or(0)];
    stream.read_exact(&mut body)?;

    let mut state = state.lock().unwrap();
    let (status, reply) = match head[0].split(' ').nth(1).unwrap() {
        _ if state.is_down => (503, json!({})),
        "/.well-known/openid-configuration" => (
            200,
            json!({"issuer": url, "jwks_uri": format!("{url}/keys")}),
        ),
        "/keys" => {
            state.key_requests += 1;
            let mut key =
                Jwk::from_encoding_key(state.keys.last().unwrap(), Algorithm::ES256).unwrap();
            key.common.key_id = Some(state.keys.len().to_string());
            let shared_secret = json!({"kty": "oct", "kid": "shared", "k": "c2VjcmV0"});
            (200, json!({"keys": [{"kty": "new"}, shared_secret, key]}))
        }
        "/tenant/oauth2/v2.0/token" => exchange(&body),
        _ => (404, json!({})),
    };
    write!(stream.get_mut(), "HTTP/1.0 {status} X\r\n\r\n{reply}")
}

fn exchange(body: &[u8]) -> (u16, Value) {
    let form: std::collections::HashMap<_, _> = url::form_urlencoded::parse(body).collect();
    assert_eq!(form["requested_token_use"], "on_behalf_of");
    assert_eq!(form["scope"], "https://database.windows.net/.default");
    let claims: Value =
        jsonwebtoken::dangerous::insecure_decode_claims(&*form["assertion"]).unwrap();
    match claims["sub"].as_str().unwrap() {
        "mallory" => (
            400,
            json!({"error_description": "AADSTS65001: no consent."}),
        ),
        "dan" if claims["amr"].is_null() => (
            400,
            json!({"error": "interaction_required", "claims": r#"{"access_token":{"capolids":{}}}"#}),
        ),
        user => (
            200,
            json!({"access_token": format!("sql-for-{user}"), "expires_in": 3_600}),
        ),
    }
}
