//! Who a connection logs in as. This is never inherited, so that a secret goes only to the server
//! that it was written for.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use super::address::Address;
use super::section::{Section, Setting};
use super::variables::Variables;
use crate::error::{Error, Result};

#[derive(Debug, Clone, PartialEq)]
pub enum Login {
    Sql {
        user: String,
        password: Password,
    },
    /// `DOMAIN\user`, by NTLM.
    Windows {
        user: String,
        password: Password,
    },
    /// The user that runs this process: by Negotiate on Windows, and elsewhere by Kerberos.
    Integrated {
        spn: Option<String>,
    },
    #[cfg(windows)]
    CurrentUserByNtlm,
    Entra(Entra),
    TokenCommand(Vec<String>),
    /// The caller, through an application that exchanges their token for one that SQL takes.
    OnBehalfOf(Application),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Application {
    pub tenant: String,
    pub client: String,
    pub proof: ApplicationProof,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ApplicationProof {
    Secret(Password),
    /// A PEM file with the certificate and its private key.
    Certificate(PathBuf),
}

/// Someone who signs in through a browser, to an application of their organisation's.
#[derive(Debug, Clone, PartialEq)]
pub struct Person {
    pub tenant: String,
    pub client: String,
    pub user: Option<String>,
}

/// An identity that Entra ID issues tokens for.
#[derive(Debug, Clone, PartialEq)]
pub enum Entra {
    AzureCli {
        tenant: Option<String>,
    },
    ManagedIdentity {
        client: Option<String>,
    },
    WorkloadIdentity {
        tenant: String,
        client: String,
        token_file: PathBuf,
    },
    ServicePrincipal(Application),
    Interactive(Person),
}

#[derive(Debug, thiserror::Error)]
#[error("The secret file {path} cannot be read: {cause}.")]
pub struct UnreadableSecret {
    pub path: String,
    pub cause: String,
}

/// Text that is never printed, and that can be compared with an earlier setting.
#[derive(Debug, Clone)]
pub struct Secret(SecretString);

#[derive(Debug, Clone, PartialEq)]
pub enum Password {
    Given(Secret),
    /// The file is read again for every login, so that a rotated secret needs no restart.
    File(PathBuf),
    /// A program and its arguments. It is run once, and again after its password has been refused.
    Command(Vec<String>),
    /// A name in the system's credential store. It is read as often as a command is run.
    Keyring(String),
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Sql,
    Windows,
    Ntlm,
    Kerberos,
    Interactive,
    AzureDefault,
    AzureCli,
    ManagedIdentity,
    WorkloadIdentity,
    ServicePrincipal,
    OnBehalfOf,
    TokenCommand,
}

/// The login settings as given, before they are checked against each other.
pub(super) struct LoginParts {
    method: Option<Method>,
    user: Option<String>,
    passwords: Vec<Password>,
    tenant: Option<String>,
    client: Option<String>,
    certificate: Option<String>,
    spn: Option<String>,
    command: Option<Vec<String>>,
}

impl LoginParts {
    pub fn read(section: &Section, variables: &Variables) -> Result<Self> {
        let mut passwords = Vec::new();
        if let Some(password) = section.own("password").verbatim()? {
            passwords.push(Password::Given(password.into()));
        }
        if let Some(path) = section.own("password_file").text()? {
            passwords.push(Password::File(path.into()));
        }
        let look_up = |name: &str| variables.get(name).cloned();
        let from_variable = section.own("password_env");
        if let Some(password) =
            from_variable.parsed("the name of a variable that is set", look_up)?
        {
            passwords.push(Password::Given(password.into()));
        }
        passwords.extend(command_in(section.own("password_command"))?.map(Password::Command));
        let stored = section.own("password_keyring").text()?;
        passwords.extend(stored.map(Password::Keyring));
        Ok(Self {
            method: section.own("auth").choice(&[
                (&["sql"], Method::Sql),
                (&["windows"], Method::Windows),
                (&["ntlm"], Method::Ntlm),
                (&["kerberos"], Method::Kerberos),
                (&["interactive"], Method::Interactive),
                (&["azure-default"], Method::AzureDefault),
                (&["azure-cli"], Method::AzureCli),
                (&["managed-identity"], Method::ManagedIdentity),
                (&["workload-identity"], Method::WorkloadIdentity),
                (&["service-principal"], Method::ServicePrincipal),
                (&["on-behalf-of"], Method::OnBehalfOf),
                (&["token-command"], Method::TokenCommand),
            ])?,
            user: section.own("user").text()?,
            passwords,
            tenant: section.own("tenant_id").text()?,
            client: section.own("client_id").text()?,
            certificate: section.own("client_certificate").text()?,
            spn: section.own("server_spn").text()?,
            command: command_in(section.own("token_command"))?,
        })
    }

    /// Whether Kerberos was asked for with a user. It is had only for the current one.
    pub fn falls_back_to_ntlm(&self) -> bool {
        self.method == Some(Method::Kerberos) && self.user.is_some()
    }

    pub fn into_login(
        mut self,
        connection: &str,
        address: &Address,
        variables: &Variables,
    ) -> Result<Login> {
        let lacks = |what: &str| {
            let hint = "Set it for this connection: MSSQL_USER and the like apply only to the one \
                at MSSQL_HOST. MSSQL_AUTH chooses the login method.";
            Error::invalid(format!("Connection {connection} has no {what}."), hint)
        };
        let password = self.passwords.pop();
        if !self.passwords.is_empty() {
            let message = format!(
                "Connection {connection} has more than one of password, password_file, \
                 password_env, password_command and password_keyring."
            );
            return Err(Error::invalid(message, "Keep one."));
        }
        // A SQL login's name cannot hold a backslash.
        let implied = match (&self.user, &self.command) {
            (Some(user), _) if user.contains('\\') => Method::Windows,
            (None, Some(_)) => Method::TokenCommand,
            (None, None) if address.is_localdb() => Method::Windows,
            _ => Method::Sql,
        };
        let variable = |name: &str| variables.get(name).cloned();
        let tenant = |own: Option<String>| {
            own.or_else(|| variable("AZURE_TENANT_ID"))
                .ok_or_else(|| lacks("tenant_id"))
        };
        let client = |user: Option<String>| {
            let own = self.client.clone().or(user);
            own.or_else(|| variable("AZURE_CLIENT_ID"))
                .ok_or_else(|| lacks("client_id"))
        };
        let token_file = variable("AZURE_FEDERATED_TOKEN_FILE");
        // App Service, Functions and Container Apps set the second where there is a managed identity.
        let is_in_azure = token_file.is_some() || variable("IDENTITY_ENDPOINT").is_some();
        let method = match self.method.unwrap_or(implied) {
            Method::AzureDefault if is_in_azure => Method::ManagedIdentity,
            method => method,
        };
        Ok(match (method, self.user) {
            (Method::Sql, None) => return Err(lacks("user")),
            (Method::Sql, Some(user)) => Login::Sql {
                user,
                password: password.ok_or_else(|| lacks("password"))?,
            },
            (Method::Windows | Method::Ntlm | Method::Kerberos, Some(user)) => Login::Windows {
                user: user.replace(r"\\", r"\"),
                password: password.ok_or_else(|| lacks("password"))?,
            },
            // LocalDB has no SPN.
            #[cfg(windows)]
            (Method::Windows | Method::Ntlm | Method::Kerberos, None)
                if method == Method::Ntlm || address.is_localdb() =>
            {
                Login::CurrentUserByNtlm
            }
            (Method::Windows | Method::Ntlm | Method::Kerberos, None) => {
                Login::Integrated { spn: self.spn }
            }
            (Method::Interactive, user) => Login::Entra(Entra::Interactive(Person {
                tenant: tenant(self.tenant)?,
                client: client(None)?,
                user,
            })),
            (Method::AzureCli | Method::AzureDefault, _) => Login::Entra(Entra::AzureCli {
                tenant: self.tenant,
            }),
            (Method::ManagedIdentity, user) if token_file.is_none() => {
                Login::Entra(Entra::ManagedIdentity {
                    client: client(user).ok(),
                })
            }
            // In AKS, a pod's managed identity is reached through the token file that is mounted
            // into it.
            (Method::ManagedIdentity | Method::WorkloadIdentity, user) => {
                Login::Entra(Entra::WorkloadIdentity {
                    token_file: token_file
                        .ok_or_else(|| lacks("AZURE_FEDERATED_TOKEN_FILE"))?
                        .into(),
                    tenant: tenant(self.tenant)?,
                    client: client(user)?,
                })
            }
            (method @ (Method::ServicePrincipal | Method::OnBehalfOf), user) => {
                let (tenant, client) = (tenant(self.tenant)?, client(user)?);
                let proof = if let Some(path) = self.certificate {
                    ApplicationProof::Certificate(path.into())
                } else if let Some(secret) = password {
                    ApplicationProof::Secret(secret)
                } else if let Some(secret) = variable("AZURE_CLIENT_SECRET") {
                    ApplicationProof::Secret(Password::Given(secret.into()))
                } else if let Some(path) = variable("AZURE_CLIENT_CERTIFICATE_PATH") {
                    ApplicationProof::Certificate(path.into())
                } else {
                    return Err(lacks("password (the client secret) or client_certificate"));
                };
                let application = Application {
                    tenant,
                    client,
                    proof,
                };
                match method {
                    Method::OnBehalfOf => Login::OnBehalfOf(application),
                    _ => Login::Entra(Entra::ServicePrincipal(application)),
                }
            }
            (Method::TokenCommand, _) => {
                Login::TokenCommand(self.command.ok_or_else(|| lacks("token_command"))?)
            }
        })
    }
}

/// A program and its arguments, as a list or as one line.
fn command_in(setting: Setting) -> Result<Option<Vec<String>>> {
    let words = if setting.is_array() {
        setting.list()?
    } else {
        setting.parsed("a command line", split_command)?
    };
    Ok(words.filter(|words| !words.is_empty()))
}

/// Splits a command by the rules of this system's own command line. On Windows a backslash is part
/// of a path, not an escape.
fn split_command(line: &str) -> Option<Vec<String>> {
    #[cfg(windows)]
    return Some(winsplit::split(line));
    #[cfg(not(windows))]
    return shlex::split(line);
}

impl Login {
    pub fn uses_token(&self) -> bool {
        matches!(
            self,
            Login::Entra(_) | Login::TokenCommand(_) | Login::OnBehalfOf(_)
        )
    }

    /// Whether each caller logs in as themselves.
    pub fn is_personal(&self) -> bool {
        matches!(self, Login::OnBehalfOf(_))
    }

    /// The name of the method that is really used, which may differ from the one asked for.
    pub fn method(&self) -> &'static str {
        match self {
            Login::Sql { .. } => "password",
            Login::Windows { .. } => "NTLM",
            #[cfg(windows)]
            Login::CurrentUserByNtlm => "NTLM",
            Login::Integrated { .. } if cfg!(windows) => "Negotiate",
            Login::Integrated { .. } => "Kerberos",
            Login::Entra(_) | Login::TokenCommand(_) => "access token",
            Login::OnBehalfOf(_) => "the caller's own token",
        }
    }

    /// Its password or client secret, if it has one.
    pub fn secret(&self) -> Option<&Password> {
        match self {
            Login::Sql { password, .. } | Login::Windows { password, .. } => Some(password),
            Login::Entra(Entra::ServicePrincipal(application)) | Login::OnBehalfOf(application) => {
                match &application.proof {
                    ApplicationProof::Secret(secret) => Some(secret),
                    ApplicationProof::Certificate(_) => None,
                }
            }
            _ => None,
        }
    }

    pub fn secret_mut(&mut self) -> Option<&mut Password> {
        match self {
            Login::Sql { password, .. } | Login::Windows { password, .. } => Some(password),
            Login::Entra(Entra::ServicePrincipal(application)) | Login::OnBehalfOf(application) => {
                match &mut application.proof {
                    ApplicationProof::Secret(secret) => Some(secret),
                    ApplicationProof::Certificate(_) => None,
                }
            }
            _ => None,
        }
    }

    /// A hash of its secret file as that is now, if it has one.
    pub fn password_fingerprint(&self) -> Option<u64> {
        let Password::File(path) = self.secret()? else {
            return None;
        };
        let secret = read_secret(path).ok()?;
        Some(BuildHasherDefault::<DefaultHasher>::new().hash_one(secret.expose_secret()))
    }
}

impl Secret {
    pub fn reveal(&self) -> &str {
        self.0.expose_secret()
    }
}

impl<T: Into<SecretString>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.reveal()
            .as_bytes()
            .ct_eq(other.reveal().as_bytes())
            .into()
    }
}

pub fn read_secret(path: &Path) -> Result<SecretString, UnreadableSecret> {
    match crate::text::read_file(path) {
        Ok(text) => Ok(text.trim_end_matches(['\r', '\n']).into()),
        Err(error) => Err(UnreadableSecret {
            path: path.display().to_string(),
            cause: error.to_string(),
        }),
    }
}

impl From<UnreadableSecret> for Error {
    fn from(error: UnreadableSecret) -> Self {
        Error::invalid(
            error.to_string(),
            "Give an absolute path that this process may read.",
        )
    }
}
