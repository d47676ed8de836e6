//! The TOML file that `setup` writes. Whatever else its user has put there stays as it is.

use std::path::{Path, PathBuf};

use toml_edit::{Array, DocumentMut, Item, Table, value};

use super::replace::{draft_of, replace_file, unwritable};
use crate::config::{ConnectionSettings, Settings, Sources};
use crate::error::{Error, Result};
use crate::text::{read_file, same_name, squash};
use crate::{folders, tools};

/// A connection's settings, by their names in TOML.
pub(super) type Fields = Vec<(&'static str, String)>;

/// Setting a connection up again replaces all of these.
const OF_LOGIN: [&str; 10] = [
    "auth",
    "username",
    "user",
    "tenant_id",
    "client_id",
    "password",
    "password_env",
    "password_file",
    "password_command",
    "password_keyring",
];

const OF_PLACE: [&str; 4] = ["host", "port", "database", "proxy"];

pub(super) struct SettingsFile {
    /// As it was when it was opened.
    earlier: Option<Settings>,
    pub path: PathBuf,
    document: DocumentMut,
}

pub(super) fn usual_path() -> Option<PathBuf> {
    Some(folders::own()?.join("settings.toml"))
}

pub(super) fn existing() -> Option<PathBuf> {
    usual_path().filter(|path| path.exists())
}

impl SettingsFile {
    pub fn open(path: PathBuf) -> Result<Self> {
        let mut document = DocumentMut::new();
        let mut earlier = None;
        if path.exists() {
            // This reports a fault without quoting the file.
            earlier = Some(load(&path)?);
            let text = read_file(&path).map_err(|error| unwritable(&path, &error))?;
            document = text
                .parse()
                .map_err(|_| unwritable(&path, &"it is not TOML"))?;
        }
        let connections = document.entry("connections").or_insert(implicit_table());
        if !connections.is_table() {
            return Err(unwritable(
                &path,
                &"its connections are not [connections.NAME] tables",
            ));
        }
        Ok(Self {
            earlier,
            path,
            document,
        })
    }

    /// The connection that already leads to this place. A second one would lack its restrictions.
    pub fn leading_to(&self, fields: &Fields) -> Result<Option<String>> {
        let Some(earlier) = &self.earlier else {
            return Ok(None);
        };
        let place = fields.iter().filter(|(key, _)| OF_PLACE.contains(key));
        let place =
            place.map(|(key, text)| (format!("MSSQL_{}", key.to_uppercase()), text.clone()));
        let any_login = ("MSSQL_AUTH".to_owned(), "windows".to_owned());
        let wanted = Settings::load(&Sources {
            environment: place.chain([any_login]).collect(),
            ..Sources::default()
        })?;
        let wanted = &wanted.connections[0];
        let proxy = wanted.link.proxy.as_ref().or(earlier.link.proxy.as_ref());
        let place_of = |it: &ConnectionSettings| format!("{} {:?}", it.address, it.database);
        let found = earlier.connections.iter().find(|other| {
            same_name(&place_of(other), &place_of(wanted)) && other.link.proxy.as_ref() == proxy
        });
        match found {
            Some(other) if self.document["connections"].get(&other.name).is_none() => Err(
                unwritable(&self.path, &"its top level already leads to that database"),
            ),
            found => Ok(found.map(|other| other.name.clone())),
        }
    }

    /// Makes room for a connection. Gives `wanted`, with a number if that name is taken.
    pub fn add(&mut self, wanted: &str) -> String {
        let others = self.names();
        let is_taken = |name: &str| others.iter().any(|other| same_name(other, name));
        let name = free_name(wanted.trim(), is_taken);
        // Calls that name no connection keep going where they went.
        match &others[..] {
            [] => self.connection(&name)["default"] = value(true),
            [only] if self.document["connections"].get(only).is_some() => {
                self.connection(only)["default"] = value(true);
            }
            [_] => self.document["default"] = value(true),
            _ => {}
        }
        name
    }

    pub fn set_connection(&mut self, name: &str, fields: &Fields) {
        let is_new = !self.names().iter().any(|other| other == name);
        let table = self.connection(name);
        table.retain(|key, _| {
            let is_replaced = OF_LOGIN.iter().any(|it| squash(it) == squash(key));
            !is_replaced || fields.iter().any(|(name, _)| *name == key)
        });
        if fields.iter().any(|(key, _)| *key == "ca_file") {
            table.remove("trust_server_certificate");
        }
        for (key, text) in fields {
            if is_new || !OF_PLACE.contains(key) {
                table[key] = value(text);
            }
        }
    }

    pub fn has_masks(&mut self, name: &str) -> bool {
        let mut settings = self.connection(name).iter();
        settings.any(|(key, _)| squash(key) == squash("mask_columns"))
    }

    pub fn set_masks(&mut self, name: &str, rules: &[&str]) {
        let mut list = Array::from_iter(rules.iter().copied());
        for rule in list.iter_mut() {
            rule.decor_mut().set_prefix("\n    ");
        }
        list.set_trailing("\n");
        list.set_trailing_comma(true);
        self.connection(name)["mask_columns"] = value(list);
    }

    /// The settings as the server would read them, were the file saved now.
    pub fn as_settings(&self) -> Result<Settings> {
        let draft = draft_of(&self.path, &self.document.to_string());
        let draft = draft.map_err(|error| unwritable(&self.path, &error))?;
        load(draft.path()).map_err(|error| {
            let (draft, path) = (draft.path().display(), self.path.display());
            let message = error.message.replace(&draft.to_string(), &path.to_string());
            Error { message, ..error }
        })
    }

    pub fn save(&self) -> Result<()> {
        replace_file(&self.path, &self.document.to_string())
    }

    fn names(&self) -> Vec<String> {
        let connections = self.earlier.iter().flat_map(|it| &it.connections);
        connections.map(|it| it.name.clone()).collect()
    }

    fn connection(&mut self, name: &str) -> &mut Table {
        let item = self.document["connections"][name].or_insert(Item::Table(Table::new()));
        *item = Item::Table(std::mem::take(item).into_table().unwrap_or_default());
        item.as_table_mut().expect("it was just made a table")
    }
}

/// One that has no header of its own.
pub(super) fn implicit_table() -> Item {
    let mut table = Table::new();
    table.set_implicit(true);
    Item::Table(table)
}

/// A client will not start the server with this terminal's variables.
fn load(path: &Path) -> Result<Settings> {
    tools::load_settings(&Sources {
        config_file: Some(path.to_owned()),
        ..Sources::default()
    })
}

/// `usual`, or else that with the first number that is free.
pub(super) fn free_name(usual: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{usual}-{number}"));
    let mut names = std::iter::once(usual.to_owned()).chain(numbered);
    names
        .find(|name| !is_taken(name))
        .expect("there is no end of names")
}
