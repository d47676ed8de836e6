//! Where settings come from, strongest first: flags, the environment, an env file, a TOML file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use config::{ConfigError, FileFormat, Format, Value, ValueKind};

use super::section::{Values, insert, origin_of};
use crate::error::{Error, Result};

pub type Variables = BTreeMap<String, String>;

#[derive(Default)]
pub struct Sources {
    /// Settings given on the command line, by flag name.
    pub flags: Vec<(&'static str, String)>,
    pub environment: Variables,
    pub env_file: Option<PathBuf>,
    pub config_file: Option<PathBuf>,
}

pub struct Merged {
    pub values: Values,
    /// The environment over the env file, for settings that name a variable.
    pub variables: Variables,
}

#[derive(Debug, Clone)]
struct Layer(Values);

impl config::Source for Layer {
    fn clone_into_box(&self) -> Box<dyn config::Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<Values, ConfigError> {
        Ok(self.0.clone())
    }
}

impl Sources {
    pub fn merge(&self) -> Result<Merged> {
        let named = self.environment.get("ENV_FILE").filter(|path| !path.trim().is_empty()).map(PathBuf::from);
        let from_file = self.env_file.clone().or(named).map(|path| env_file(&path)).transpose()?.unwrap_or_default();
        let mut flags = Values::new();
        for (name, value) in &self.flags {
            insert(&mut flags, name, format!("--{name}"), value.as_str())?;
        }
        let toml = self.config_file.as_deref().map(toml_file).transpose()?.unwrap_or_default();
        let layers = [toml, from_variables(&from_file)?, from_variables(&self.environment)?, flags];
        let merged =
            layers.into_iter().fold(config::Config::builder(), |builder, layer| builder.add_source(Layer(layer)));
        let values = merged.build().and_then(|merged| merged.cache.into_table());
        let set_variables = self.environment.clone().into_iter().filter(|(_, value)| !value.is_empty());
        Ok(Merged {
            values: values.map_err(|error| Error::internal(error.to_string()))?,
            variables: from_file.into_iter().chain(set_variables).collect(),
        })
    }
}

fn from_variables(variables: &Variables) -> Result<Values> {
    let mut values = Values::new();
    for (name, text) in variables {
        let upper = name.to_ascii_uppercase();
        let setting = match upper.as_str() {
            "DB_CONNECTIONS" if !text.trim().is_empty() => {
                insert(&mut values, "connections", name.clone(), json_connections(text)?)?;
                continue;
            }
            // Other programs read this name too, so ours wins without a complaint.
            "LOG_LEVEL" if variables.get("MSSQL_LOG_LEVEL").is_none_or(|ours| ours.trim().is_empty()) => &upper,
            "MCP_TRANSPORT" | "MCP_BASE_URL" => &upper["MCP_".len()..],
            _ if upper.starts_with("MCP_HTTP_") => &upper["MCP_".len()..],
            _ if upper.starts_with("MSSQL_") && !upper.starts_with("MSSQL_TEST_") => &upper["MSSQL_".len()..],
            _ => continue,
        };
        insert(&mut values, setting, name.clone(), text.as_str())?;
    }
    Ok(values)
}

fn read(path: &Path) -> Result<String> {
    crate::text::read_file(path).map_err(|error| {
        Error::invalid(
            format!("{} cannot be read: {error}.", path.display()),
            "Give an absolute path to a UTF-8 file: an IDE starts this program in a folder of its own choosing.",
        )
    })
}

/// Values are literal, but for one pair of outer quotes. Dotenv libraries would turn `Pa$$w0rd` into `Pa`.
fn env_file(path: &Path) -> Result<Variables> {
    let mut variables = Variables::new();
    let text = read(path)?;
    let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim_start).enumerate();
    for (index, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        let is_name = |name: &str| name.trim_end().chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        let line = line.strip_prefix("export ").unwrap_or(line).trim_start();
        let Some((name, value)) = line.split_once('=').filter(|(name, _)| is_name(name)) else {
            let message = format!("Line {} of {} is not NAME=value.", index + 1, path.display());
            return Err(Error::invalid(message, "Keep each setting on one line; start a comment with #."));
        };
        let value = if name.ends_with([' ', '\t']) { value.trim_start() } else { value };
        let unquoted = ['"', '\''].iter().find_map(|&quote| value.trim().strip_prefix(quote)?.strip_suffix(quote));
        variables.insert(name.trim_end().to_ascii_uppercase(), unquoted.unwrap_or(value).to_owned());
    }
    Ok(variables)
}

fn toml_file(path: &Path) -> Result<Values> {
    let table = FileFormat::Toml.parse(None, &read(path)?).map_err(|error| {
        // The lines between the first and the last quote the file, passwords and all.
        let report = error.to_string();
        let (place, cause) = (report.lines().next().unwrap_or_default(), report.lines().last().unwrap_or_default());
        Error::invalid(
            format!("{}: {place}: {cause}.", path.display()),
            r"Text with a backslash goes in single quotes: host = 'SERVER\INSTANCE'.",
        )
    })?;
    let mut values = Values::new();
    for (name, value) in table {
        insert(&mut values, &name, format!("{name} in {}", path.display()), value.kind)?;
    }
    Ok(values)
}

fn json_connections(text: &str) -> Result<ValueKind> {
    let parsed = serde_json::from_str::<Value>(text.trim_start_matches('\u{feff}')).map_err(|error| {
        let hint = r#"It takes [{"name": "…", "host": "…", "database": "…", "user": "…", "password": "…"}], on one line. Double each backslash."#;
        Error::invalid(format!("DB_CONNECTIONS is not valid JSON: {error}."), hint)
    })?;
    Ok(parsed.kind)
}

/// The settings of each entry in `connections`: an array of objects with a `name`, or a table by name.
pub fn connection_entries(connections: &Value) -> Result<Vec<(String, Values)>> {
    let source = origin_of(connections);
    let misshapen = |what: &str| {
        let hint = "Give a JSON array of objects, each with a name, or [connections.NAME] tables in TOML.";
        Error::invalid(format!("{source}: {what}."), hint)
    };
    let entries: Vec<(Option<String>, Value)> = match connections.kind.clone() {
        ValueKind::Array(items) => items.into_iter().map(|item| (None, item)).collect(),
        ValueKind::Table(items) => items.into_iter().map(|(name, item)| (Some(name), item)).collect(),
        _ => return Err(misshapen("this is not a list of connections")),
    };
    let read_entry = |(name, entry): (Option<String>, Value)| {
        let mut fields = entry.into_table().map_err(|_| misshapen("a connection is not an object"))?;
        let name_key = fields.keys().find(|key| key.eq_ignore_ascii_case("name")).cloned();
        let inner_name = name_key.and_then(|key| fields.shift_remove(&key)?.into_string().ok());
        let name = name.or(inner_name).map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| misshapen("a connection has no name"))?;
        let mut values = Values::new();
        for (key, value) in fields {
            insert(&mut values, &key, format!("{key} of connection {name} ({source})"), value.kind)?;
        }
        Ok((name, values))
    };
    entries.into_iter().map(read_entry).collect()
}
