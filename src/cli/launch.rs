//! How a client starts the server, and under which name.

use std::path::Path;

use serde_json::Value;

use crate::config::Variables;
use crate::error::{Error, Result};

/// Gemini CLI takes no underscore in it, and Cursor limits its length together with a tool's.
pub(super) const SERVER_NAME: &str = "mssql";

pub(super) const PASSWORD_FILE: (&str, &str) = ("MSSQL_PASSWORD_FILE", "/path/to/password.txt");

/// How the client starts the server. A password is never part of it.
pub struct Launch {
    pub(super) command: String,
    pub(super) args: Vec<String>,
    pub(super) env: Vec<(String, String)>,
}

impl Launch {
    pub fn binary(path: &str, config: Option<String>, env_file: Option<String>) -> Self {
        let files = [("--config", config), ("--env-file", env_file)];
        let args: Vec<_> = files
            .into_iter()
            .filter_map(|(flag, path)| Some([flag.to_owned(), path?]))
            .flatten()
            .collect();
        let example = [
            ("MSSQL_HOST", "localhost,1433"),
            ("MSSQL_DATABASE", "your_database"),
            ("MSSQL_USER", "your_login"),
            PASSWORD_FILE,
        ];
        Self {
            command: path.to_owned(),
            env: if args.is_empty() {
                example.map(owned).into()
            } else {
                Vec::new()
            },
            args,
        }
    }

    /// This program, wherever it is installed.
    pub(super) fn of_this_binary(config: Option<&Path>, env_file: Option<&Path>) -> Result<Self> {
        let binary = std::env::current_exe().map_err(unresolved)?;
        let [config, env_file] = [config, env_file].map(|path| path.map(absolute).transpose());
        Ok(Self::binary(&absolute(&binary)?, config?, env_file?))
    }

    pub(super) fn with_variables(self, variables: Variables, needs_password: bool) -> Self {
        let mut env = Vec::from_iter(variables);
        if needs_password {
            env.push(owned(PASSWORD_FILE));
        }
        Self { env, ..self }
    }

    pub(super) fn env_as_json(&self) -> Value {
        self.env.iter().cloned().collect()
    }

    pub fn docker(config: Option<String>, env_file: Option<String>) -> Self {
        let env_file = env_file.unwrap_or_else(|| "/path/to/mssql.env".to_owned());
        let mut args = ["run", "-i", "--rm", "--env-file", &env_file]
            .map(str::to_owned)
            .to_vec();
        match config {
            Some(path) => args.extend(
                [
                    "-v",
                    &format!("{path}:/etc/mssql-mcp.toml:ro"),
                    "mssql-mcp",
                    "--config",
                    "/etc/mssql-mcp.toml",
                ]
                .map(str::to_owned),
            ),
            None => args.push("mssql-mcp".to_owned()),
        }
        Self {
            command: "docker".to_owned(),
            args,
            env: Vec::new(),
        }
    }
}

pub(super) fn absolute(path: &Path) -> Result<String> {
    let path = std::path::absolute(path).map_err(unresolved)?;
    Ok(path.display().to_string())
}

fn unresolved(error: std::io::Error) -> Error {
    Error::invalid(
        format!("A path cannot be made absolute: {error}."),
        "Give absolute paths.",
    )
}

fn owned((name, value): (&str, &str)) -> (String, String) {
    (name.to_owned(), value.to_owned())
}
