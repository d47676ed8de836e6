//! A connection that another program has saved. Its password is never taken over.

use crate::cli::settings_file::Fields;
use crate::config::understood_part;
use crate::text::squash;

/// Where the server is, and who logs in. Limits that suit an application are left to our defaults, and whether to trust a
/// certificate unseen is asked again.
const TAKEN_OVER: [&str; 13] = [
    "host",
    "port",
    "database",
    "auth",
    "user",
    "tenant_id",
    "server_spn",
    "proxy",
    "encrypt",
    "host_name_in_certificate",
    "ca_file",
    "application_intent",
    "multi_subnet_failover",
];

#[derive(Clone, Default)]
pub struct Saved {
    /// Its name in that program, if it has one.
    pub name: String,
    /// The program, or the file.
    pub source: String,
    pub fields: Fields,
}

impl Saved {
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::default()
        }
    }

    pub fn get(&self, setting: &str) -> Option<&str> {
        let found = self.fields.iter().find(|(name, _)| *name == setting);
        found.map(|(_, value)| value.as_str())
    }

    /// A blank value changes nothing.
    pub fn set(&mut self, setting: &'static str, value: &str) {
        if !value.trim().is_empty() {
            self.remove(setting);
            self.fields.push((setting, value.trim().to_owned()));
        }
    }

    pub fn remove(&mut self, setting: &str) {
        self.fields.retain(|(name, _)| *name != setting);
    }

    /// Takes a value under the name that a driver has for it.
    pub fn set_by_key(&mut self, key: &str, value: &str) {
        if key.chars().all(char::is_alphanumeric) {
            self.set_from_string(&format!("{key}=\"{}\"", value.replace('"', "\"\"")));
        }
    }

    /// One that cannot be read sets nothing.
    pub fn set_from_string(&mut self, connection_string: &str) {
        let understood = understood_part(connection_string, "").unwrap_or_default();
        for setting in TAKEN_OVER {
            if let Some(value) = understood.get(&squash(setting)) {
                self.set(setting, value);
            }
        }
    }

    /// `None` if it leads to no SQL Server.
    pub fn tidied(mut self) -> Option<Self> {
        let host = self.get("host")?.to_lowercase();
        let is_file = [
            ".db", ".sqlite", ".sqlite3", ".sdf", ".accdb", ".mdb", ":memory:",
        ];
        let is_file = is_file.iter().any(|end| host.ends_with(end));
        if is_file || matches!(self.get("port"), Some("5432" | "3306" | "1521")) {
            return None;
        }
        // Forms show 1433 beside an instance's name, where it is not meant.
        if self.get("port") == Some("1433") || host.contains(',') {
            self.remove("port");
        }
        // Older tools encrypt only the login by default. We encrypt everything.
        if self.get("encrypt").map(squash).as_deref() != Some("strict") {
            self.remove("encrypt");
        }
        // A tool notes the Windows user that it ran as, whose password it did not need.
        if self.get("auth") == Some("windows") {
            self.remove("user");
        }
        self.fields
            .sort_by_key(|(name, _)| TAKEN_OVER.iter().position(|it| it == name));
        Some(self)
    }

    /// The server and the database, and how they are reached.
    pub fn place(&self) -> String {
        self.listing(&[
            ("host", ""),
            ("port", ","),
            ("database", " / "),
            ("proxy", " through "),
        ])
    }

    fn listing(&self, settings: &[(&str, &str)]) -> String {
        let part =
            |(setting, before): &(&str, &str)| Some(format!("{before}{}", self.get(setting)?));
        settings.iter().filter_map(part).collect()
    }

    /// It shows whatever decides who gets the login, since the file may have come with a project.
    pub fn in_words(&self) -> String {
        let login = self.listing(&[
            ("user", " as "),
            ("auth", " by "),
            ("server_spn", ", with the SPN "),
            ("host_name_in_certificate", ", with a certificate for "),
            ("ca_file", ", trusting "),
        ]);
        let words = self.place() + &login;
        match self.name.as_str() {
            "" => format!("{words}  ({})", self.source),
            name => format!("{name}: {words}  ({})", self.source),
        }
    }
}
