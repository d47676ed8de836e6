//! The settings of a connection that a tool call adds.

use super::address::Address;
use super::connection::ConnectionSettings;
use super::login::{Login, Password};
use super::network::{Network, Proxy};
use super::policy::{Access, Policy};
use super::privacy::MaskKey;
use super::settings::Settings;
use crate::error::{Error, Result};

impl ConnectionSettings {
    /// It is read-only, and has no secret but the one given.
    pub fn added(
        settings: &Settings,
        name: &str,
        address: Address,
        database: Option<&str>,
        (user, password): (&str, &str),
    ) -> Result<Self> {
        // Windows would log in to a pipe's machine as the user who runs this server.
        if !address.is_tcp() {
            return Err(Error::invalid(
                "Only the user can add a named pipe or LocalDB.",
                "Give host or host,port.",
            ));
        }
        let mut policy = Policy {
            access: Access::ReadOnly,
            allowed_procedures: Vec::new(),
            ..settings.policy.clone()
        };
        // The key is sent with each masked read, and the caller has chosen this server.
        policy.privacy.key = MaskKey::random();
        let mut link = Network {
            host_name_in_certificate: None,
            ..settings.link.clone()
        };
        match &mut link.proxy {
            Some(Proxy::Relay(relay)) => relay.login = None,
            // The caller would reach whatever the jump host can, by the user's own key.
            Some(Proxy::Ssh(_)) => {
                return Err(Error::invalid(
                    "Only the user can add a connection that goes through SSH.",
                    "Ask them to add it to the settings.",
                ));
            }
            None => {}
        }
        let user = user.to_owned();
        let password = Password::Given(password.into());
        let login = if user.contains('\\') {
            Login::Windows { user, password }
        } else {
            Login::Sql { user, password }
        };
        let database = database.map(str::to_owned);
        Self {
            name: name.to_owned(),
            description: None,
            is_default: false,
            address,
            database,
            login,
            link,
            policy,
        }
        .checked()
    }
}
