//! The proof of identity for one login: a password read now, or an Entra ID token that is still valid.

use std::process::Stdio;
use std::sync::Arc;

use azure_core::credentials::{AccessToken, Secret, TokenCredential};
use azure_core::time::{Duration, OffsetDateTime};
use azure_identity::{
    AzureCliCredential, AzureCliCredentialOptions, ClientSecretCredential, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId,
};
use secrecy::{ExposeSecret, SecretString};
use tiberius::AuthMethod;
use tokio::sync::Mutex;

use super::failure::Failure;
use crate::config::{ConnectionSettings, Login};
use crate::error::{Code, Error};

const RENEW_BEFORE_EXPIRY: Duration = Duration::minutes(5);

/// Remembers a connection's token between logins.
#[derive(Default)]
pub struct Credentials {
    token: Mutex<Option<AccessToken>>,
}

pub struct Proof {
    pub(super) method: AuthMethod,
    /// A token from an earlier login, which the server may since have stopped accepting.
    pub is_reused: bool,
}

impl Credentials {
    pub async fn prove(&self, settings: &ConnectionSettings) -> Result<Proof, Failure> {
        let method = match &settings.login {
            Login::Sql { user, password } => AuthMethod::sql_server(user, password.reveal()?.expose_secret()),
            Login::Windows { user, password } => AuthMethod::windows(user, password.reveal()?.expose_secret()),
            #[cfg(any(windows, feature = "kerberos"))]
            Login::Integrated => AuthMethod::Integrated,
            Login::TokenCommand(command) => AuthMethod::aad_token(run_token_command(command).await?.expose_secret()),
            login => return self.entra_token(login, &settings.address.host).await,
        };
        Ok(Proof { method, is_reused: false })
    }

    pub async fn forget_token(&self) {
        *self.token.lock().await = None;
    }

    async fn entra_token(&self, login: &Login, host: &str) -> Result<Proof, Failure> {
        let mut saved = self.token.lock().await;
        let valid = saved.take().filter(|token| token.expires_on - RENEW_BEFORE_EXPIRY > OffsetDateTime::now_utc());
        let is_reused = valid.is_some();
        let token = match valid {
            Some(token) => token,
            // A new credential each time: they keep tokens of their own, even one that the server has refused.
            None => entra_credential(login)?.get_token(&[scope(host)], None).await.map_err(no_token)?,
        };
        let method = AuthMethod::aad_token(token.token.secret());
        *saved = Some(token);
        Ok(Proof { method, is_reused })
    }
}

fn entra_credential(login: &Login) -> Result<Arc<dyn TokenCredential>, Failure> {
    Ok(match login {
        Login::AzureCli { tenant } => {
            let options = AzureCliCredentialOptions { tenant_id: tenant.clone(), ..Default::default() };
            AzureCliCredential::new(Some(options)).map_err(no_token)?
        }
        Login::ManagedIdentity { client } => {
            let user_assigned_id = client.clone().map(UserAssignedId::ClientId);
            let options = ManagedIdentityCredentialOptions { user_assigned_id, ..Default::default() };
            ManagedIdentityCredential::new(Some(options)).map_err(no_token)?
        }
        Login::ServicePrincipal { tenant, client, secret } => {
            let secret = Secret::new(secret.reveal()?.expose_secret().to_owned());
            ClientSecretCredential::new(tenant, client.clone(), secret, None).map_err(no_token)?
        }
        _ => return Err(Error::internal("This login method does not use Entra ID.").into()),
    })
}

/// Each Azure cloud issues tokens for its own SQL domain.
fn scope(host: &str) -> &'static str {
    match host.to_ascii_lowercase() {
        host if host.ends_with(".usgovcloudapi.net") => "https://database.usgovcloudapi.net/.default",
        host if host.ends_with(".chinacloudapi.cn") => "https://database.chinacloudapi.cn/.default",
        _ => "https://database.windows.net/.default",
    }
}

fn no_token(cause: impl std::fmt::Display) -> Failure {
    Failure::Rejected(Error::new(
        Code::LoginFailed,
        format!("No access token could be had: {cause}"),
        "For azure-cli run `az login`. Otherwise check the identity's tenant, client ID and secret, or the token command.",
    ))
}

/// The command prints a token, or JSON that holds one. Its output is never shown: it could be the token.
async fn run_token_command(command: &[String]) -> Result<SecretString, Failure> {
    let program = &command[0];
    // With our stdin it could swallow the client's requests.
    let run =
        tokio::process::Command::new(program).args(&command[1..]).stdin(Stdio::null()).kill_on_drop(true).output();
    let output = run.await.map_err(|error| no_token(format!("{program} cannot be started: {error}.")))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let json = serde_json::from_str::<serde_json::Value>(&printed).unwrap_or_default();
    let token = json["accessToken"].as_str().or(json["access_token"].as_str()).unwrap_or(printed.trim());
    match output.status.success() {
        true if !token.is_empty() && !token.contains(char::is_whitespace) => Ok(token.into()),
        true => Err(no_token(format!("{program} did not print a token alone."))),
        false => Err(no_token(format!("{program} ended with {}. Run it by hand to see why.", output.status))),
    }
}
