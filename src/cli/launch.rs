//! How a client starts the server, and under which name.

/// Gemini CLI takes no underscore in it, and Cursor limits its length together with a tool's.
pub(super) const SERVER_NAME: &str = "mssql";

/// How the client starts the server. A password is never part of it.
pub struct Launch {
    pub(super) command: String,
    pub(super) args: Vec<String>,
    pub(super) env: Vec<(&'static str, &'static str)>,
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
            ("MSSQL_PASSWORD_FILE", "/path/to/password.txt"),
        ];
        Self {
            command: path.to_owned(),
            env: if args.is_empty() {
                example.into()
            } else {
                Vec::new()
            },
            args,
        }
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
