//! The proof of identity for one login: a password read now, or an Entra ID token that is still valid.

use std::collections::HashMap;
use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use tiberius::AuthMethod;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::credential_store;
use super::entra::{self, Authority, ClientProof, Token};
use super::failure::Failure;
use super::secret_commands::{UNLOCKING_TIME, run_password_command, run_token_command};
use crate::config::{
    Application, ApplicationProof, ConnectionSettings, Entra, Login, Password, Secret, read_secret,
};
use crate::identity::Caller;
use crate::sync::locked;

type SavedToken = Arc<Mutex<Option<Token>>>;

/// What one connection remembers between logins.
#[derive(Default)]
pub struct Credentials {
    /// By whom the logins are for.
    tokens: std::sync::Mutex<HashMap<Caller, SavedToken>>,
    /// A vault may ask its user each time that it is read.
    fetched: Mutex<Option<Secret>>,
}

/// A password from a command or from the credential store.
pub struct Fetched {
    pub password: Secret,
    /// It was fetched for an earlier login, and may since have been changed.
    pub is_reused: bool,
}

pub struct Proof {
    pub(super) method: Method,
    /// A token from an earlier login, which the server may since have stopped accepting.
    pub is_reused: bool,
}

pub(super) enum Method {
    OfDriver(AuthMethod),
    Negotiate { spn: Option<String> },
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
                let password = self.reveal(password).await?;
                Method::OfDriver(AuthMethod::sql_server(user, password.expose_secret()))
            }
            Login::Windows { user, password } => {
                let password = self.reveal(password).await?;
                Method::OfDriver(AuthMethod::windows(user, password.expose_secret()))
            }
            #[cfg(windows)]
            Login::CurrentUserByNtlm => Method::OfDriver(AuthMethod::Integrated),
            Login::Integrated { spn } => Method::Negotiate { spn: spn.clone() },
            Login::TokenCommand(command) => {
                return self.by_token(caller, run_token_command(command)).await;
            }
            Login::Entra(identity) => {
                return self.by_token(caller, self.token_of(identity, host)).await;
            }
            Login::OnBehalfOf(application) => {
                let exchanging = async {
                    let (authority, proof) = self.introduce(application, host).await?;
                    entra::on_behalf_of(caller, &authority, &application.client, &proof).await
                };
                return self.by_token(caller, exchanging).await;
            }
        };
        Ok(Proof {
            method,
            is_reused: false,
        })
    }

    pub fn forget_token(&self, caller: &Caller) {
        locked(&self.tokens).remove(caller);
    }

    /// The password that `prove` will use, if this login has to fetch one.
    pub async fn fetched_password(&self, login: &Login) -> Result<Option<Fetched>, Failure> {
        let fetched = match login.secret() {
            Some(Password::Command(command)) => {
                self.fetch_once(run_password_command(command)).await
            }
            Some(Password::Keyring(name)) => self.fetch_once(stored_password(name)).await,
            _ => return Ok(None),
        };
        fetched.map(Some)
    }

    /// Another login may have got a newer one by now, and that stays.
    pub async fn forget_password(&self, refused: &Fetched) {
        let mut saved = self.fetched.lock().await;
        if saved.as_ref() == Some(&refused.password) {
            *saved = None;
        }
    }

    async fn fetch_once(
        &self,
        fetching: impl Future<Output = Result<Secret, Failure>>,
    ) -> Result<Fetched, Failure> {
        let mut saved = self.fetched.lock().await;
        let is_reused = saved.is_some();
        let password = match saved.clone() {
            Some(password) => password,
            None => fetching.await?,
        };
        *saved = Some(password.clone());
        Ok(Fetched {
            password,
            is_reused,
        })
    }

    async fn reveal(&self, password: &Password) -> Result<SecretString, Failure> {
        let fetched = match password {
            Password::Given(password) => return Ok(password.reveal().into()),
            Password::File(path) => return Ok(read_secret(path)?),
            Password::Command(command) => self.fetch_once(run_password_command(command)).await?,
            Password::Keyring(name) => self.fetch_once(stored_password(name)).await?,
        };
        Ok(fetched.password.reveal().into())
    }

    /// `getting` runs only if the caller has no token that is still good.
    async fn by_token(
        &self,
        caller: &Caller,
        getting: impl Future<Output = Result<Token, Failure>>,
    ) -> Result<Proof, Failure> {
        let saved = self.saved_token(caller);
        let mut saved = saved.lock().await;
        let reusable = saved.clone().filter(Token::is_reusable);
        let is_reused = reusable.is_some();
        let token = match reusable {
            Some(token) => token,
            None => Box::pin(getting).await?,
        };
        let method = Method::OfDriver(AuthMethod::aad_token(token.secret.reveal()));
        *saved = Some(token);
        Ok(Proof { method, is_reused })
    }

    fn saved_token(&self, caller: &Caller) -> SavedToken {
        let is_wanted = |saved: &SavedToken| {
            let is_reusable =
                |token: &Option<Token>| token.as_ref().is_some_and(Token::is_reusable);
            Arc::strong_count(saved) > 1 || saved.try_lock().is_ok_and(|it| is_reusable(&it))
        };
        let mut tokens = locked(&self.tokens);
        tokens.retain(|_, saved| is_wanted(saved));
        tokens.entry(caller.clone()).or_default().clone()
    }

    async fn token_of(&self, identity: &Entra, host: &str) -> Result<Token, Failure> {
        match identity {
            Entra::AzureCli { tenant } => entra::from_azure_cli(host, tenant.clone()).await,
            Entra::ManagedIdentity { client } => {
                entra::from_managed_identity(host, client.clone()).await
            }
            Entra::WorkloadIdentity {
                tenant,
                client,
                token_file,
            } => {
                let proof = ClientProof::Assertion(read_secret(token_file)?);
                entra::for_application(&Authority::of(host, tenant)?, client, &proof).await
            }
            Entra::ServicePrincipal(application) => {
                let (authority, proof) = self.introduce(application, host).await?;
                entra::for_application(&authority, &application.client, &proof).await
            }
            Entra::Interactive(person) => entra::renew(person, host).await,
        }
    }

    async fn introduce(
        &self,
        application: &Application,
        host: &str,
    ) -> Result<(Authority, ClientProof), Failure> {
        let authority = Authority::of(host, &application.tenant)?;
        let proof = match &application.proof {
            ApplicationProof::Secret(secret) => ClientProof::Secret(self.reveal(secret).await?),
            ApplicationProof::Certificate(path) => {
                ClientProof::by_certificate(path, &application.client, &authority)?
            }
        };
        Ok((authority, proof))
    }
}

async fn stored_password(name: &str) -> Result<Secret, Failure> {
    let reading = timeout(UNLOCKING_TIME, credential_store::read(name)).await;
    let stored = reading.map_err(|_| Failure::NoCredentialStore {
        cause: "it stayed locked".to_owned(),
    })??;
    stored.ok_or_else(|| Failure::PasswordNotStored {
        name: name.to_owned(),
    })
}
