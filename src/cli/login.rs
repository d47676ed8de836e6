//! `login`: signs a person in to Entra ID, or puts a connection's password in the credential store.

use std::sync::Arc;

use super::ask::{self, tell};
use crate::actors::Target;
use crate::call::Service;
use crate::config::{self, ConnectionSettings, Entra, Password, Secret, Settings};
use crate::driver::entra::{self, Way};
use crate::driver::{Server, credential_store};
use crate::error::{Error, Result};
use crate::text::same_name;
use crate::tools;

#[derive(clap::Args)]
pub struct Login {
    /// Needed where more than one connection signs in
    #[arg(long)]
    connection: Option<String>,
    #[command(flatten)]
    manner: Manner,
}

#[derive(clap::Args)]
pub struct Manner {
    /// Sign in to Entra ID with a code, in a browser on any device
    #[arg(long)]
    device_code: bool,
    /// Read the password from stdin
    #[arg(long)]
    pub password_stdin: bool,
}

/// One connection that is open, to try it before anything is stored.
pub(super) struct Trial {
    pub service: Arc<Service>,
    pub server: Arc<Server>,
}

impl Login {
    pub async fn run(&self, settings: &Settings) -> Result<()> {
        let connection = self.choose(settings)?;
        let trial = match connection.login.secret() {
            Some(Password::Keyring(name)) => {
                let password = ask::password(self.manner.password_stdin)?;
                let trial = Trial::open(settings, connection, Some(&password)).await?;
                credential_store::write(name, &password).await?;
                trial
            }
            _ => {
                self.manner.sign_in(connection).await?;
                Trial::open(settings, connection, None).await?
            }
        };
        let login = trial.server.login.as_deref().unwrap_or("?");
        tell(&format!("Logged in to {} as {login}.", connection.address));
        trial.close().await;
        Ok(())
    }

    fn choose<'a>(&self, settings: &'a Settings) -> Result<&'a ConnectionSettings> {
        let signs_in = |it: &&ConnectionSettings| {
            matches!(it.login, config::Login::Entra(Entra::Interactive(_)))
                || matches!(it.login.secret(), Some(Password::Keyring(_)))
        };
        let candidates: Vec<_> = settings.connections.iter().filter(signs_in).collect();
        let mut named = candidates.clone();
        if let Some(name) = &self.connection {
            named.retain(|it| same_name(&it.name, name));
        }
        if let [only] = named[..] {
            return Ok(only);
        }
        if candidates.is_empty() {
            return Err(Error::invalid(
                "No connection has MSSQL_AUTH=interactive or MSSQL_PASSWORD_KEYRING.",
                "Give this command the server's own settings: its --config, --env-file or variables.",
            ));
        }
        let names: Vec<&str> = candidates.iter().map(|it| it.name.as_str()).collect();
        Err(Error::invalid(
            "It is not clear which connection is meant.",
            format!("Pass --connection with one of: {}.", names.join(", ")),
        ))
    }
}

impl Manner {
    /// It does nothing for a connection that needs no person.
    pub(super) async fn sign_in(&self, connection: &ConnectionSettings) -> Result<()> {
        let config::Login::Entra(Entra::Interactive(person)) = &connection.login else {
            return Ok(());
        };
        let way = if self.device_code {
            Way::DeviceCode
        } else {
            Way::Browser
        };
        Ok(entra::sign_in(person, &connection.address.host, way, &tell).await?)
    }
}

impl Trial {
    pub async fn open(
        settings: &Settings,
        connection: &ConnectionSettings,
        password: Option<&Secret>,
    ) -> Result<Self> {
        let mut connection = connection.clone();
        if let (Some(secret), Some(password)) = (connection.login.secret_mut(), password) {
            *secret = Password::Given(password.clone());
        }
        let time = connection.policy.connection_timeout;
        let alone = Settings {
            connections: vec![connection],
            queries: Vec::new(),
            ..settings.clone()
        };
        let service = Service::start(alone, tools::all());
        let database = service.local_database(&Target::default())?;
        match database.with_timeout(time).impatient().server().await {
            Ok(server) => Ok(Self { service, server }),
            Err(failure) => {
                service.runtime.shut_down().await;
                Err(failure.into())
            }
        }
    }

    pub async fn close(self) {
        self.service.runtime.shut_down().await;
    }
}
