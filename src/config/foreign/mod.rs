//! The variables of other SQL Server MCP servers.
//!
//! Most have generic names, which any program in a shared environment may have set. So there are
//! two rules:
//!
//! - They describe a connection only whole, from one source, and only when our own settings
//!   describe none. A secret then goes only to the server that it was written beside. See
//!   `connection`.
//! - What they restrict binds every connection, but what they permit applies only to their own.
//!   See `restrictions`.

mod connection;
mod restrictions;
mod variable;

pub use self::connection::URL_VARIABLES;
pub use self::restrictions::Restrictions;
use self::variable::Variable;
use super::merged::Merged;
use super::section::{Section, Setting, Values, insert, origin_of};
use crate::error::Result;

/// Other servers' spellings of `MSSQL_DATABASE`, as keys of [`Values`].
const DATABASE_SYNONYMS: [&str; 3] = ["db", "dbname", "databasename"];

pub struct Foreign {
    pub restrictions: Restrictions,
    database: Option<config::Value>,
    windows_auth: Option<config::Value>,
}

/// Whether this upper-case name is one of another server's that is read here.
pub fn reads(name: &str) -> bool {
    name == "HTTP_PORT" || connection::reads(name) || restrictions::reads(name)
}

impl Foreign {
    /// Adds to `merged` what the foreign variables say, wherever ours are unset.
    pub fn adopt(merged: &mut Merged) -> Result<Self> {
        let described_by = connection::adopt(merged)?;
        // Every synonym is removed, so that none is reported as unknown. The first one counts.
        let mut database = None;
        for synonym in DATABASE_SYNONYMS {
            let value = merged.values.shift_remove(synonym);
            database = database.or(value);
        }
        let windows_auth = merged.values.shift_remove("windowsauth");
        let restrictions = Restrictions::adopt(merged, described_by)?;

        let serves_http = merged
            .values
            .get("transport")
            .is_some_and(|transport| transport.to_string() != "stdio");
        if serves_http && let Some(port) = Variable::find(&merged.settings, &["HTTP_PORT"]) {
            port.fill(&mut merged.values, "http_port")?;
        }
        Ok(Self {
            restrictions,
            database,
            windows_auth,
        })
    }

    /// Fills the gaps that our variables and the connection string have left in the top-level
    /// connection.
    pub fn complete(&self, section: &mut Section) -> Result<()> {
        let mut values = Values::new();
        if let Some(database) = &self.database {
            values.insert("database".to_owned(), database.clone());
        }
        let names_login = section.own("user").is_set() || section.own("token_command").is_set();
        if let Some(windows_auth) = &self.windows_auth
            && !names_login
            && Setting::of(windows_auth).flag()? == Some(true)
        {
            insert(
                &mut values,
                "auth",
                origin_of(windows_auth).to_owned(),
                "windows",
            )?;
        }
        section.fill_from(values);
        Ok(())
    }
}
