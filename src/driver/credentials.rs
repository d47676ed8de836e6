//! The proof of identity for one login: a password read now, or an Entra ID token that is still valid.

use std::ffi::OsStr;
use std::sync::Arc;

use azure_core::cloud::CloudConfiguration;
use azure_core::credentials::{AccessToken, Secret, TokenCredential};
use azure_core::error::ErrorKind;
use azure_core::http::{ClientOptions, RetryOptions};
use azure_core::time::{Duration, OffsetDateTime};
use azure_identity::{
    AzureCliCredential, AzureCliCredentialOptions, ClientAssertionCredentialOptions,
    ClientSecretCredential, ClientSecretCredentialOptions, Executor, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId, WorkloadIdentityCredential,
    WorkloadIdentityCredentialOptions,
};
use secrecy::{ExposeSecret, SecretString};
use tiberius::AuthMethod;
use tokio::sync::Mutex;

use super::failure::Failure;
use super::{on_behalf, program};
use crate::config::{Application, ConnectionSettings, Entra, Login, Password};
use crate::identity::Caller;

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
    pub async fn prove(
        &self,
        settings: &ConnectionSettings,
        caller: &Caller,
    ) -> Result<Proof, Failure> {
        let method = match &settings.login {
            Login::Sql { user, password } => {
                AuthMethod::sql_server(user, reveal(password)?.expose_secret())
            }
            Login::Windows { user, password } => {
                AuthMethod::windows(user, reveal(password)?.expose_secret())
            }
            #[cfg(any(windows, feature = "kerberos"))]
            Login::Integrated => AuthMethod::Integrated,
            Login::TokenCommand(command) => {
                AuthMethod::aad_token(run_token_command(command).await?.expose_secret())
            }
            Login::OnBehalfOf(application) => {
                let (_, authority, scope) = cloud_of(&settings.address.host);
                let secret = reveal(&application.secret)?;
                let token =
                    on_behalf::exchange(application, &secret, caller, authority, scope).await?;
                AuthMethod::aad_token(token.expose_secret())
            }
            Login::Entra(identity) => {
                return self.entra_token(identity, &settings.address.host).await;
            }
        };
        Ok(Proof {
            method,
            is_reused: false,
        })
    }

    pub async fn forget_token(&self) {
        *self.token.lock().await = None;
    }

    async fn entra_token(&self, identity: &Entra, host: &str) -> Result<Proof, Failure> {
        let mut saved = self.token.lock().await;
        let is_valid = |token: &&AccessToken| {
            token.expires_on - RENEW_BEFORE_EXPIRY > OffsetDateTime::now_utc()
        };
        if let Some(token) = saved.as_ref().filter(is_valid) {
            return Ok(Proof {
                method: AuthMethod::aad_token(token.token.secret()),
                is_reused: true,
            });
        }
        let (cloud, _, scope) = cloud_of(host);
        // A new credential each time: they keep tokens of their own, even one that the server has refused.
        let token = credential(identity, cloud)?
            .get_token(&[scope], None)
            .await
            .map_err(token_failure)?;
        let method = AuthMethod::aad_token(token.token.secret());
        *saved = Some(token);
        Ok(Proof {
            method,
            is_reused: false,
        })
    }
}

fn reveal(password: &Password) -> Result<SecretString, Failure> {
    password.reveal().map_err(|error| Failure::SecretFile {
        path: error.path,
        cause: error.cause,
    })
}

/// Each Azure cloud has an authority of its own, which issues tokens for that cloud's SQL domain.
fn cloud_of(host: &str) -> (CloudConfiguration, &'static str, &'static str) {
    let host = host.to_ascii_lowercase();
    if host.ends_with(".usgovcloudapi.net") {
        (
            CloudConfiguration::AzureGovernment,
            "https://login.microsoftonline.us",
            "https://database.usgovcloudapi.net/.default",
        )
    } else if host.ends_with(".chinacloudapi.cn") {
        (
            CloudConfiguration::AzureChina,
            "https://login.chinacloudapi.cn",
            "https://database.chinacloudapi.cn/.default",
        )
    } else {
        (
            CloudConfiguration::AzurePublic,
            "https://login.microsoftonline.com",
            "https://database.windows.net/.default",
        )
    }
}

fn credential(
    identity: &Entra,
    cloud: CloudConfiguration,
) -> Result<Arc<dyn TokenCredential>, Failure> {
    // The library reads AZURE_AUTHORITY_HOST only where it is given no cloud.
    let names_authority = std::env::var_os("AZURE_AUTHORITY_HOST").is_some();
    let client_options = ClientOptions {
        cloud: if names_authority {
            None
        } else {
            Some(Arc::new(cloud))
        },
        // The pool tries again, and reports each failure as it happens.
        retry: RetryOptions::none(),
        ..Default::default()
    };
    let credential: Arc<dyn TokenCredential> = match identity {
        Entra::AzureCli { tenant } => {
            let executor: Arc<dyn Executor> = Arc::new(OwnExecutor);
            let options = AzureCliCredentialOptions {
                tenant_id: tenant.clone(),
                executor: Some(executor),
                ..Default::default()
            };
            AzureCliCredential::new(Some(options)).map_err(token_failure)?
        }
        Entra::ManagedIdentity { client } => {
            let user_assigned_id = client.clone().map(UserAssignedId::ClientId);
            let options = ManagedIdentityCredentialOptions {
                user_assigned_id,
                ..Default::default()
            };
            ManagedIdentityCredential::new(Some(options)).map_err(token_failure)?
        }
        Entra::WorkloadIdentity {
            tenant,
            client,
            token_file,
        } => {
            let options = WorkloadIdentityCredentialOptions {
                credential_options: ClientAssertionCredentialOptions { client_options },
                tenant_id: Some(tenant.clone()),
                client_id: Some(client.clone()),
                token_file_path: Some(token_file.clone()),
            };
            WorkloadIdentityCredential::new(Some(options)).map_err(token_failure)?
        }
        Entra::ServicePrincipal(Application {
            tenant,
            client,
            secret,
        }) => {
            let secret = Secret::new(reveal(secret)?.expose_secret().to_owned());
            let options = ClientSecretCredentialOptions { client_options };
            ClientSecretCredential::new(tenant, client.clone(), secret, Some(options))
                .map_err(token_failure)?
        }
    };
    Ok(credential)
}

/// A network that is down says nothing about the identity, so it must not start a cooldown.
fn token_failure(error: azure_core::Error) -> Failure {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
        error.source()
    });
    let is_network = causes.into_iter().any(|cause| cause.is::<reqwest::Error>());
    if is_network || *error.kind() == ErrorKind::Connection {
        Failure::TokenServiceUnreachable {
            cause: error.to_string(),
        }
    } else {
        Failure::NoToken {
            cause: error.to_string(),
        }
    }
}

/// The library's own would give `az` our stdin, and leave it running after a cancel.
#[derive(Debug)]
struct OwnExecutor;

#[async_trait::async_trait]
impl Executor for OwnExecutor {
    async fn run(
        &self,
        program: &OsStr,
        arguments: &[&OsStr],
    ) -> std::io::Result<std::process::Output> {
        program::run(program, arguments).await
    }
}

/// The command prints a token, or JSON that holds one. Its output is never shown: it could be the token.
async fn run_token_command(command: &[String]) -> Result<SecretString, Failure> {
    let name = &command[0];
    let no_token = |cause: String| Failure::NoToken { cause };
    let output = program::run(name, &command[1..]).await;
    let output = output.map_err(|error| no_token(format!("{name} cannot be started: {error}.")))?;
    if !output.status.success() {
        return Err(no_token(format!(
            "{name} ended with {}. Run it by hand to see why.",
            output.status
        )));
    }
    let (printed, _, _) = encoding_rs::UTF_8.decode(&output.stdout);
    let json = serde_json::from_str::<serde_json::Value>(&printed).unwrap_or_default();
    let token = json["accessToken"]
        .as_str()
        .or(json["access_token"].as_str())
        .unwrap_or(printed.trim());
    if token.is_empty() || token.contains(char::is_whitespace) {
        return Err(no_token(format!("{name} did not print a token alone.")));
    }
    Ok(token.into())
}
