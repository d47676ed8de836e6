//! Where settings come from, strongest first: flags, the environment, an env file, a TOML file.

use std::path::{Path, PathBuf};

use config::{ConfigError, FileFormat, Format, Value, ValueKind};

use super::env_file::{self, EnvFile};
use super::merged::Merged;
use super::section::{Values, from_json, insert, origin_of};
use super::team::{self, Team};
use super::variables::{Variables, setting_for};
use crate::error::{Error, Result};

#[derive(Clone, Default)]
pub struct Sources {
    /// Settings given on the command line, by flag name.
    pub flags: Vec<(&'static str, String)>,
    pub environment: Variables,
    pub env_file: Option<PathBuf>,
    pub config_file: Option<PathBuf>,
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
        let file = self.read_env_file()?;
        let mut flags = Values::new();
        for (name, value) in &self.flags {
            insert(&mut flags, name, format!("--{name}"), value.as_str())?;
        }
        let (toml, team) = match &self.config_file {
            Some(path) => toml_file(path)?,
            None => Default::default(),
        };

        let mut builder = config::Config::builder();
        for layer in [
            toml,
            from_variables(&file.variables)?,
            from_variables(&self.environment)?,
            flags,
        ] {
            builder = builder.add_source(Layer(layer));
        }
        let values = builder.build().and_then(|merged| merged.cache.into_table());

        let mut literal = file.literal;
        // These are looked up as secrets are, but hold none, so a comment may follow them.
        for name in ["AZURE_TENANT_ID", "AZURE_CLIENT_ID"] {
            if let Some(value) = file.variables.get(name) {
                literal.insert(name.to_owned(), value.clone());
            }
        }
        Ok(Merged {
            values: values.map_err(|error| Error::internal(error.to_string()))?,
            team,
            settings: self.environment_over(file.variables.clone()),
            variables: self.environment_over(literal),
            sources: [self.environment.clone(), file.variables],
            notes: file.notes,
        })
    }

    /// The files that hold settings.
    pub fn files(&self) -> Vec<PathBuf> {
        let files = [self.config_file.clone(), self.env_file_path()];
        files.into_iter().flatten().collect()
    }

    fn env_file_path(&self) -> Option<PathBuf> {
        let named = self
            .environment
            .get("ENV_FILE")
            .filter(|path| !path.trim().is_empty())
            .map(PathBuf::from);
        self.env_file.clone().or(named)
    }

    fn read_env_file(&self) -> Result<EnvFile> {
        match self.env_file_path() {
            Some(path) => env_file::parse(&read(&path)?, &path),
            None => Ok(EnvFile::default()),
        }
    }

    fn environment_over(&self, mut variables: Variables) -> Variables {
        for (name, value) in &self.environment {
            if !value.is_empty() {
                variables.insert(name.clone(), value.clone());
            }
        }
        variables
    }
}

fn from_variables(variables: &Variables) -> Result<Values> {
    let has_our_log_level = variables
        .get("MSSQL_LOG_LEVEL")
        .is_some_and(|level| !level.trim().is_empty());
    let mut values = Values::new();
    for (name, text) in variables {
        let upper = name.to_ascii_uppercase();
        let Some(setting) = setting_for(&upper) else {
            continue;
        };
        // Other programs read this name too, so ours wins without a complaint.
        if upper == "LOG_LEVEL" && has_our_log_level {
            continue;
        }
        if upper == "DB_CONNECTIONS" && !text.trim().is_empty() {
            insert(&mut values, setting, name.clone(), json_connections(text)?)?;
        } else {
            insert(&mut values, setting, name.clone(), text.as_str())?;
        }
    }
    Ok(values)
}

fn read(path: &Path) -> Result<String> {
    crate::text::read_file(path).map_err(|error| {
        Error::invalid(
            format!("{} cannot be read: {error}.", path.display()),
            "Give an absolute path to a UTF-8 file: an IDE starts this program in a folder of its \
             own choosing.",
        )
    })
}

fn toml_file(path: &Path) -> Result<(Values, Team)> {
    let text = read(path)?;
    let table = FileFormat::Toml
        .parse(None, &text)
        .map_err(|error| invalid_toml(path, &text, &error.to_string()))?;
    let mut values = Values::new();
    for (name, value) in table {
        if !team::TABLES.contains(&name.as_str()) {
            let origin = format!("{name} in {}", path.display());
            insert(&mut values, &name, origin, value.kind)?;
        }
    }
    Ok((values, Team::read(path, &text)?))
}

/// `report` is the parser's message. Only its first and last lines are used, because those between
/// quote the file, passwords and all.
fn invalid_toml(path: &Path, text: &str, report: &str) -> Error {
    let place = report.lines().next().unwrap_or_default();
    let cause = report.lines().last().unwrap_or_default();
    let parses_without_backslashes = FileFormat::Toml
        .parse(None, &text.replace('\\', "/"))
        .is_ok();
    let hint = if parses_without_backslashes {
        r"Text with a backslash goes in single quotes: host = 'SERVER\INSTANCE'."
    } else {
        "Write one name = 'value' a line. A file of NAME=value lines goes to --env-file instead."
    };
    Error::invalid(format!("{}: {place}: {cause}.", path.display()), hint)
}

fn json_connections(text: &str) -> Result<ValueKind> {
    let parsed = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        let hint = concat!(
            r#"It takes [{"name": "…", "host": "…", "database": "…", "user": "…", "#,
            r#""password": "…"}]. Double each backslash. In an env file, put single quotes "#,
            "around several lines."
        );
        Error::invalid(format!("DB_CONNECTIONS is not valid JSON: {error}."), hint)
    })?;
    Ok(from_json(parsed))
}

/// The settings of each entry in `connections`: an array of objects with a `name`, or a table by
/// name.
pub fn connection_entries(connections: &Value) -> Result<Vec<(String, Values)>> {
    let source = origin_of(connections);
    match connections.kind.clone() {
        ValueKind::Array(entries) => entries
            .into_iter()
            .map(|entry| connection_entry(None, entry, source))
            .collect(),
        ValueKind::Table(entries) => entries
            .into_iter()
            .map(|(name, entry)| connection_entry(Some(name), entry, source))
            .collect(),
        _ => Err(invalid_connections(
            source,
            "this is not a list of connections",
        )),
    }
}

/// One connection's name and settings. The key of its table, if it has one, wins over a `name`
/// inside.
fn connection_entry(key: Option<String>, entry: Value, source: &str) -> Result<(String, Values)> {
    let Ok(mut fields) = entry.into_table() else {
        return Err(invalid_connections(source, "a connection is not an object"));
    };
    let mut inner_name = None;
    if let Some(field) = fields
        .keys()
        .find(|field| field.eq_ignore_ascii_case("name"))
        .cloned()
        && let Some(value) = fields.shift_remove(&field)
    {
        inner_name = value.into_string().ok();
    }
    let name = key.or(inner_name).unwrap_or_default().trim().to_owned();
    if name.is_empty() {
        return Err(invalid_connections(source, "a connection has no name"));
    }

    let mut values = Values::new();
    for (field, value) in fields {
        let origin = format!("{field} of connection {name} ({source})");
        insert(&mut values, &field, origin, value.kind)?;
    }
    Ok((name, values))
}

fn invalid_connections(source: &str, problem: &str) -> Error {
    Error::invalid(
        format!("{source}: {problem}."),
        "Give a JSON array of objects, each with a name, or [connections.NAME] tables in TOML.",
    )
}
