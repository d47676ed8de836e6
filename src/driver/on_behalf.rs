//! Entra ID's on-behalf-of exchange: a caller's token for this server becomes one for SQL.

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::failure::Failure;
use crate::config::Application;
use crate::identity::Caller;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    access_token: Option<String>,
    error_description: String,
}

/// The caller's token goes to the authority that issued it, and nowhere else.
pub async fn exchange(
    application: &Application,
    secret: &SecretString,
    caller: &Caller,
    authority: &str,
    scope: &str,
) -> Result<SecretString, Failure> {
    let assertion = caller.token.as_ref().ok_or_else(|| Failure::NoToken {
        cause: "this connection logs in as the caller, who has not signed in.".to_owned(),
    })?;
    let form = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer")
        .append_pair("requested_token_use", "on_behalf_of")
        .append_pair("client_id", &application.client)
        .append_pair("client_secret", secret.expose_secret())
        .append_pair("assertion", assertion.get().expose_secret())
        .append_pair("scope", scope)
        .finish();
    let authority = std::env::var("AZURE_AUTHORITY_HOST").unwrap_or_else(|_| authority.to_owned());
    let url = format!(
        "{}/{}/oauth2/v2.0/token",
        authority.trim_end_matches('/'),
        application.tenant
    );

    let (status, body) =
        post(&url, form)
            .await
            .map_err(|error| Failure::TokenServiceUnreachable {
                cause: error.to_string(),
            })?;
    let answer: Answer = serde_json::from_slice(&body).unwrap_or_default();
    let reason = answer.error_description.lines().next().unwrap_or_default();
    let cause = format!("Entra ID answered {status}. {reason}");
    match answer.access_token {
        Some(token) => Ok(token.into()),
        None if status.is_server_error() => Err(Failure::TokenServiceUnreachable { cause }),
        None => Err(Failure::NoToken { cause }),
    }
}

async fn post(url: &str, form: String) -> reqwest::Result<(reqwest::StatusCode, Vec<u8>)> {
    let client = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .build()?;
    let request = client
        .post(url)
        .header("content-type", "application/x-www-form-urlencoded");
    let response = request.body(form).send().await?;
    Ok((response.status(), response.bytes().await?.into()))
}
