//! The settings of one connection.

use super::address::{Address, Port};
use super::login::{Login, LoginParts};
use super::network::{Encryption, Network};
use super::policy::Policy;
use super::rights;
use super::section::Section;
use super::variables::Variables;
use crate::error::{Error, Result};
use crate::identity::Digest;

#[derive(Debug, Clone, PartialEq)]
pub struct ConnectionSettings {
    pub name: String,
    pub description: Option<String>,
    pub is_default: bool,
    pub address: Address,
    /// `None` leaves the choice to the login's default.
    pub database: Option<String>,
    pub login: Login,
    pub link: Network,
    pub policy: Policy,
}

impl ConnectionSettings {
    /// Moves it to its first allowed database, if its own is no longer one. `None` if none is left.
    pub(super) fn in_allowed_database(mut self) -> Option<Self> {
        let own = self.database.as_deref();
        if let Some(allowed) = &self.policy.databases
            && !own.is_some_and(|name| self.policy.allows_database(name))
        {
            self.database = Some(allowed.first()?.clone());
        }
        Some(self)
    }

    /// Whether the sockets that were opened under `other` may go on serving.
    pub fn has_same_pool_as(&self, other: &Self) -> bool {
        let (own, others) = (&self.policy, &other.policy);
        (&self.name, &self.address, &self.database) == (&other.name, &other.address, &other.database)
            && (&self.login, &self.link) == (&other.login, &other.link)
            && (own.pool_min, own.pool_max, own.max_queue) == (others.pool_min, others.pool_max, others.max_queue)
            && own.pool_idle_timeout == others.pool_idle_timeout
            && own.pool_lifetime == others.pool_lifetime
            && own.connection_timeout == others.connection_timeout
            // Each session is set up with these two.
            && own.lock_timeout == others.lock_timeout
            && own.max_result_bytes == others.max_result_bytes
    }

    /// Stands for what it lets a caller read and change. Replicas agree on it.
    pub fn rights(&self) -> Digest {
        rights::of_connection(&self.name, &self.address, &self.login, &self.policy)
    }

    /// The encryption to use. LocalDB has no TLS, and Microsoft's drivers leave it out there too.
    pub fn encryption(&self) -> Encryption {
        if self.address.is_localdb() {
            Encryption::None
        } else {
            self.link.encryption
        }
    }

    pub(super) fn checked(mut self) -> Result<Self> {
        if self.login.uses_token() {
            self.link.withdraw_implied_trust();
        }
        if self.link.proxy.is_some() && matches!(self.address.port, Port::OfInstance(_)) {
            let message = format!(
                "Connection {} names an instance, and SQL Browser cannot be asked through a proxy.",
                self.name
            );
            return Err(Error::invalid(
                message,
                "Give the instance's port: host,port.",
            ));
        }
        if let Some(database) = &self.database
            && !self.policy.allows_database(database)
        {
            let message = format!(
                "Connection {} opens {database}, which is not among its allowed databases.",
                self.name
            );
            return Err(Error::invalid(
                message,
                "Add it to MSSQL_DATABASES (or DATABASES), or open another one.",
            ));
        }
        // The login's default database might not be on the allowlist.
        if self.database.is_none()
            && let Some(allowed) = &self.policy.databases
        {
            self.database = allowed.first().cloned();
        }
        Ok(self)
    }

    /// Returns `None` if the section names no server. Every setting is read even then, since
    /// reading one is what makes its name known.
    pub(super) fn read(
        name: &str,
        section: &Section,
        variables: &Variables,
    ) -> Result<Option<Self>> {
        let host = section.own("host");
        let port = section.own("port").number(1..=u16::MAX)?;
        let description = section.own("description").text()?;
        let is_default = section.own("default").flag()?.unwrap_or(false);
        let database = section.own("database").text()?;
        let login = LoginParts::read(section, variables)?;
        let link = Network::read(section)?;
        let policy = Policy::read(section)?;
        let Some(server) = host.text()? else {
            return Ok(None);
        };

        let address = Address::parse(&server, port, host.origin())?;
        if login.falls_back_to_ntlm() {
            section.note(format!(
                "Connection {name} asks for Kerberos, but logs in by NTLM. For Kerberos, give \
                 no user and no password."
            ));
        }
        let login = login.into_login(name, &address, variables)?;
        Self {
            name: name.to_owned(),
            description,
            is_default,
            address,
            database,
            login,
            link,
            policy,
        }
        .checked()
        .map(Some)
    }
}
