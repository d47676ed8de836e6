//! How queries, roles and connections refer to each other.

use std::sync::Arc;

use super::role::Role;
use super::settings::Settings;
use super::team_file::mistake;
use crate::error::{Error, Result};
use crate::text::{did_you_mean, same_name};

impl Settings {
    /// Whether callers sign in, and so are told apart.
    pub fn has_many_callers(&self) -> bool {
        self.http.as_ref().is_some_and(|http| http.oauth.is_some())
    }

    /// As a caller with this role has them. With no role, nothing is left.
    pub fn for_role(&self, role: Option<&Role>) -> Self {
        let mut narrowed = Self {
            connections: Vec::new(),
            locks_connections: true,
            roles: Vec::new(),
            ..self.clone()
        };
        if let Some(role) = role {
            let connections = self.connections.iter();
            narrowed.connections = connections.filter_map(|it| role.narrow(it)).collect();
            narrowed.tools = self.tools.and(&role.tools);
        }
        narrowed.drop_queries_without_connection();
        narrowed
    }

    pub(super) fn drop_queries_without_connection(&mut self) {
        let connections = &self.connections;
        self.queries.retain(|query| {
            let mut own = connections
                .iter()
                .filter(|it| same_name(&it.name, &query.connection));
            own.any(|connection| match &query.database {
                Some(database) => connection.policy.allows_database(database),
                None => connection.database.is_none(),
            })
        });
    }

    /// A query that names no connection or database gets the default one now, since a role may have
    /// another.
    pub(super) fn link_queries(&mut self) -> Result<()> {
        for mut query in std::mem::take(&mut self.queries) {
            let line = query.lines.name;
            if query.connection.is_empty() {
                let is_alone = self.connections.len() == 1;
                let default = self.connections.iter().find(|it| it.is_default || is_alone);
                let default =
                    default.ok_or_else(|| query.mistake(line, "it needs a connection"))?;
                Arc::make_mut(&mut query).connection = default.name.clone();
            }
            if let Some(problem) = self.unknown_connection(&query.connection) {
                return Err(query.mistake(line, &problem));
            }
            if query.database.is_none() {
                let own = self
                    .connections
                    .iter()
                    .find(|it| same_name(&it.name, &query.connection));
                Arc::make_mut(&mut query).database = own.and_then(|it| it.database.clone());
            }
            self.queries.push(query);
        }
        Ok(())
    }

    pub(super) fn warn_of_open_sign_in(&mut self) {
        let oauth = self.http.as_ref().and_then(|http| http.oauth.as_ref());
        if oauth.is_some_and(|it| it.scopes.is_empty()) && self.roles.is_empty() {
            let warning = "There are no roles and no MCP_OAUTH_SCOPES, so anyone who can get the issuer's token for this audience is let in.";
            self.warnings.push(warning.to_owned());
        }
    }

    pub(super) fn check_callers(&self) -> Result<()> {
        for role in &self.roles {
            let mut names = role.connections.iter().flatten();
            if let Some(problem) = names.find_map(|name| self.unknown_connection(name)) {
                return Err(mistake(&role.place, &problem));
            }
        }
        let is_personal = self.connections.iter().any(|it| it.login.is_personal());
        if is_personal && !self.has_many_callers() {
            return Err(Error::invalid(
                "A connection logs in on behalf of the caller, but callers do not sign in.",
                "Set MCP_TRANSPORT=http, MCP_OAUTH_ISSUER and MCP_OAUTH_AUDIENCE.",
            ));
        }
        if self.has_many_callers() && !self.locks_connections {
            return Err(Error::invalid(
                "With OAuth, a connection that one caller added would be open to all.",
                "Remove MSSQL_LOCK_CONNECTION=false.",
            ));
        }
        self.check_token_role()
    }

    fn check_token_role(&self) -> Result<()> {
        let Some(http) = &self.http else {
            return Ok(());
        };
        let takes_static_token = http.token.is_some() || http.oauth.is_none();
        let message = match &self.token_role {
            Some(name) if !self.roles.iter().any(|role| role.name == *name) => {
                format!("MCP_HTTP_TOKEN_ROLE is {name}, and there is no such role.")
            }
            None if takes_static_token && !self.roles.is_empty() => {
                "There are roles, and a caller who does not sign in would have none.".to_owned()
            }
            _ => return Ok(()),
        };
        let hint = "Set MCP_HTTP_TOKEN_ROLE to the name of a [roles.NAME] table.";
        Err(Error::invalid(message, hint))
    }

    fn unknown_connection(&self, name: &str) -> Option<String> {
        let names = || self.connections.iter().map(|it| it.name.as_str());
        if names().any(|known| same_name(known, name)) {
            return None;
        }
        let problem = format!(
            "there is no connection {name}. {}",
            did_you_mean(name, names())
        );
        Some(problem.trim_end().to_owned())
    }
}
