//! Tokens that an application gets: for itself, or in exchange for a caller's token.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use rsa::RsaPrivateKey;
use rsa::pkcs1::EncodeRsaPrivateKey;
use rsa::pkcs8::DecodePrivateKey;
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::authority::{Answer, Authority, Token};
use crate::config::read_secret;
use crate::driver::failure::Failure;
use crate::identity::{Caller, unguessable_id};

const JWT_ASSERTION: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const ASSERTION_SECONDS: i64 = 600;

/// How an application shows who it is.
pub enum ClientProof {
    Secret(SecretString),
    /// A JWT that it has signed, or one from an issuer that it is federated with.
    Assertion(SecretString),
}

impl ClientProof {
    pub fn by_certificate(
        path: &Path,
        client: &str,
        authority: &Authority,
    ) -> Result<Self, Failure> {
        let pem = read_secret(path)?;
        let signed = sign(pem.expose_secret().as_bytes(), client, authority);
        let signed = signed.ok_or_else(|| Failure::SecretFile {
            path: path.display().to_string(),
            cause: "it must hold a certificate and its unencrypted RSA key, both as PEM".to_owned(),
        })?;
        Ok(Self::Assertion(signed.into()))
    }

    async fn ask(
        &self,
        authority: &Authority,
        client: &str,
        grant: &[(&str, &str)],
    ) -> Result<Answer, Failure> {
        let mut form = vec![("client_id", client), ("scope", authority.scope)];
        form.extend(grant);
        match self {
            Self::Secret(secret) => form.push(("client_secret", secret.expose_secret())),
            Self::Assertion(assertion) => {
                form.push(("client_assertion_type", JWT_ASSERTION));
                form.push(("client_assertion", assertion.expose_secret()));
            }
        }
        authority.ask("token", &form).await
    }
}

pub async fn for_application(
    authority: &Authority,
    client: &str,
    proof: &ClientProof,
) -> Result<Token, Failure> {
    let grant = [("grant_type", "client_credentials")];
    proof.ask(authority, client, &grant).await?.token()
}

/// The caller's token goes to the authority that issued it, and nowhere else.
pub async fn on_behalf_of(
    caller: &Caller,
    authority: &Authority,
    client: &str,
    proof: &ClientProof,
) -> Result<Token, Failure> {
    let latest = caller.token.as_ref().ok_or_else(|| Failure::NoToken {
        cause: "this connection logs in as the caller, who has not signed in.".to_owned(),
    })?;
    let assertion = latest.get();
    let grant = [
        ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
        ("requested_token_use", "on_behalf_of"),
        ("assertion", assertion.expose_secret()),
    ];
    let answer = proof.ask(authority, client, &grant).await?;
    if let Some(claims) = &answer.claims {
        latest.challenge(claims);
        let cause = answer.reason();
        return Err(Failure::CallerChallenged { cause });
    }
    answer.token()
}

fn sign(pem: &[u8], client: &str, authority: &Authority) -> Option<String> {
    let certificate = CertificateDer::from_pem_slice(pem).ok()?;
    let key = match PrivateKeyDer::from_pem_slice(pem).ok()? {
        PrivateKeyDer::Pkcs1(key) => EncodingKey::from_rsa_der(key.secret_pkcs1_der()),
        key => {
            let key = RsaPrivateKey::from_pkcs8_der(key.secret_der()).ok()?;
            EncodingKey::from_rsa_der(key.to_pkcs1_der().ok()?.as_bytes())
        }
    };
    let header = Header {
        x5t_s256: Some(URL_SAFE_NO_PAD.encode(Sha256::digest(&certificate))),
        ..Header::new(Algorithm::PS256)
    };
    let now = jiff::Timestamp::now().as_second();
    let claims = json!({
        "aud": authority.endpoint("token").as_str(),
        "iss": client,
        "sub": client,
        "jti": unguessable_id(),
        "nbf": now,
        "iat": now,
        "exp": now + ASSERTION_SECONDS,
    });
    jsonwebtoken::encode(&header, &claims, &key).ok()
}
