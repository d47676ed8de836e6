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
use crate::config::{self, Application, ConnectionSettings, Entra, Login, Password, read_secret};
use crate::identity::Caller;

const RENEW_BEFORE_EXPIRY: Duration = Duration::minutes(5);
/// Long enough for someone to unlock a vault.
const PASSWORD_COMMAND_TIME: std::time::Duration = std::time::Duration::from_secs(120);

/// Remembers a connection's token between logins, and the password that a command printed.
#[derive(Default)]
pub struct Credentials {
    token: Mutex<Option<AccessToken>>,
    /// A password manager may ask its user each time that it is run.
    printed: Mutex<Option<config::Secret>>,
}

pub struct Printed {
    pub password: config::Secret,
    /// It was printed for an earlier login, and may since have been changed.
    pub is_reused: bool,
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
        let host = &settings.address.host;
        let method = match &settings.login {
            Login::Sql { user, password } => {
                AuthMethod::sql_server(user, self.reveal(password).await?.expose_secret())
            }
            Login::Windows { user, password } => {
                AuthMethod::windows(user, self.reveal(password).await?.expose_secret())
            }
            #[cfg(any(windows, feature = "kerberos"))]
            Login::Integrated => AuthMethod::Integrated,
            Login::TokenCommand(command) => {
                AuthMethod::aad_token(run_token_command(command).await?.expose_secret())
            }
            Login::OnBehalfOf(application) => {
                let (_, authority, scope) = cloud_of(host);
                let secret = self.reveal(&application.secret).await?;
                let token =
                    on_behalf::exchange(application, &secret, caller, authority, scope).await?;
                AuthMethod::aad_token(token.expose_secret())
            }
            Login::Entra(identity) => return self.entra_token(identity, host).await,
        };
        Ok(Proof {
            method,
            is_reused: false,
        })
    }

    pub async fn forget_token(&self) {
        *self.token.lock().await = None;
    }

    /// The password that `prove` will use, if this login gets one from a command.
    pub async fn printed_password(&self, login: &Login) -> Result<Option<Printed>, Failure> {
        match login.secret() {
            Some(Password::Command(command)) => self.printed_by(command).await.map(Some),
            _ => Ok(None),
        }
    }

    /// Another login may have got a newer one by now, and that stays.
    pub async fn forget_password(&self, refused: &Printed) {
        let mut saved = self.printed.lock().await;
        saved.take_if(|saved| *saved == refused.password);
    }

    async fn printed_by(&self, command: &[String]) -> Result<Printed, Failure> {
        let mut saved = self.printed.lock().await;
        let is_reused = saved.is_some();
        let password = match saved.clone() {
            Some(password) => password,
            None => run_password_command(command).await?,
        };
        *saved = Some(password.clone());
        Ok(Printed {
            password,
            is_reused,
        })
    }

    async fn reveal(&self, password: &Password) -> Result<SecretString, Failure> {
        match password {
            Password::Given(password) => Ok(password.reveal().into()),
            Password::File(path) => read_secret(path).map_err(|error| Failure::SecretFile {
                path: error.path,
                cause: error.cause,
            }),
            Password::Command(command) => {
                Ok(self.printed_by(command).await?.password.reveal().into())
            }
        }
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
        let secret = match identity {
            Entra::ServicePrincipal(application) => self.reveal(&application.secret).await?,
            _ => SecretString::default(),
        };
        let token = credential(identity, &secret, cloud)?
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

/// Only a service principal has a `secret`.
fn credential(
    identity: &Entra,
    secret: &SecretString,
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
        Entra::ServicePrincipal(Application { tenant, client, .. }) => {
            let secret = Secret::new(secret.expose_secret().to_owned());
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

/// What a command printed, or why it failed. Its output is never shown: it could be the secret.
async fn output_of(command: &[String]) -> Result<String, String> {
    let name = &command[0];
    let output = program::run(name, &command[1..]).await;
    let output = output.map_err(|error| format!("{name} cannot be started: {error}."))?;
    if !output.status.success() {
        let status = output.status;
        return Err(format!(
            "{name} ended with {status}. Run it by hand to see why."
        ));
    }
    // Text beside the secret may be in the console's code page.
    Ok(encoding_rs::UTF_8.decode(&output.stdout).0.into_owned())
}

/// The password is the first line, as `pass` keeps notes on the others.
async fn run_password_command(command: &[String]) -> Result<config::Secret, Failure> {
    let name = &command[0];
    let no_password = |cause| Failure::NoPassword { cause };
    let seconds = PASSWORD_COMMAND_TIME.as_secs();
    let printed = tokio::time::timeout(PASSWORD_COMMAND_TIME, output_of(command))
        .await
        .unwrap_or_else(|_| Err(format!("{name} did not end within {seconds} s.")))
        .map_err(no_password)?;
    match printed.lines().next().unwrap_or_default() {
        "" => Err(no_password(format!("{name} printed none."))),
        line if line.contains(char::REPLACEMENT_CHARACTER) => {
            Err(no_password(format!("{name} did not print it as UTF-8.")))
        }
        line => Ok(line.into()),
    }
}

/// The command prints a token, or JSON that holds one.
async fn run_token_command(command: &[String]) -> Result<SecretString, Failure> {
    let name = &command[0];
    let no_token = |cause: String| Failure::NoToken { cause };
    let printed = output_of(command).await.map_err(no_token)?;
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
