//! `client-config`: the snippet for each MCP client. `ide-configs/` is generated from the same table.

use std::io::Write;

use serde_json::{Value, json};

use super::add_command::{AddCommand, Shell};
use super::ask::tell;
pub use super::launch::Launch;
use super::launch::{PASSWORD_FILE, SERVER_NAME, absolute};
use super::settings_file;
use crate::config::{Settings, Sources, Variables, printable_variables};
use crate::error::{Error, Result};
use crate::json::encode;
use crate::text::{did_you_mean, read_file, squash};

#[derive(clap::Args)]
pub struct Request {
    /// claude-code, claude-desktop, cursor, vscode, windsurf, zed, codex, gemini-cli, opencode, cline, roo-code,
    /// continue, kiro, antigravity or hermes
    client: String,
    /// Start the Docker image instead of this binary
    #[arg(long)]
    docker: bool,
}

pub struct Client {
    pub name: &'static str,
    shape: Shape,
    pub places: &'static [&'static str],
    pub add_command: Option<AddCommand>,
    /// What the user must allow before the client starts the server.
    pub trust_step: &'static str,
}

#[derive(Clone, Copy)]
enum Shape {
    /// Servers by name, under this key.
    Json(&'static str),
    VsCode,
    OpenCode,
    Codex,
    Continue,
    Hermes,
}

const fn client(name: &'static str, shape: Shape, places: &'static [&'static str]) -> Client {
    let trust_step = "If the client asks whether you trust the folder or the server, it starts the server only once you do.";
    Client {
        name,
        shape,
        places,
        add_command: None,
        trust_step,
    }
}

const USUAL: Shape = Shape::Json("mcpServers");

pub static CLIENTS: [Client; 15] = [
    client("claude-code", USUAL, &["project: .mcp.json", "user: ~/.claude.json"])
        .added_by(AddCommand::ClaudeCode)
        .trusted_by("Trust the folder when Claude Code asks. It also asks you to approve a server in .mcp.json."),
    client(
        "claude-desktop",
        USUAL,
        &[
            "macOS: ~/Library/Application Support/Claude/claude_desktop_config.json",
            r"Windows: %APPDATA%\Claude\claude_desktop_config.json",
        ],
    ),
    client("cursor", USUAL, &["project: .cursor/mcp.json", "user: ~/.cursor/mcp.json"]),
    client(
        "vscode",
        Shape::VsCode,
        &[
            "project: .vscode/mcp.json",
            "Linux: ~/.config/Code/User/mcp.json",
            "macOS: ~/Library/Application Support/Code/User/mcp.json",
            r"Windows: %APPDATA%\Code\User\mcp.json",
        ],
    )
    .added_by(AddCommand::VsCode)
    .trusted_by("Trust the folder (Workspaces: Manage Workspace Trust), and then the server when VS Code asks."),
    client(
        "windsurf",
        USUAL,
        &[
            "Linux and macOS, as Devin Desktop: ~/.config/devin/mcp_config.json",
            r"Windows, as Devin Desktop: %APPDATA%\devin\mcp_config.json",
            "older versions: ~/.codeium/windsurf/mcp_config.json",
        ],
    ),
    client(
        "zed",
        Shape::Json("context_servers"),
        &[
            "project: .zed/settings.json",
            "Linux and macOS: ~/.config/zed/settings.json",
            r"Windows: %APPDATA%\Zed\settings.json",
        ],
    ),
    client("codex", Shape::Codex, &["user: ~/.codex/config.toml", "trusted project: .codex/config.toml"])
        .added_by(AddCommand::Codex)
        .trusted_by("Codex reads a project's .codex/config.toml only once you trust the folder."),
    client("gemini-cli", USUAL, &["user: ~/.gemini/settings.json"]).added_by(AddCommand::Gemini).trusted_by(
        "Start gemini in your project and trust the folder. Until then, `gemini mcp list` shows the server as Disabled.",
    ),
    client("opencode", Shape::OpenCode, &["project: opencode.json", "user: ~/.config/opencode/opencode.json"]),
    client("cline", USUAL, &["user: ~/.cline/data/settings/cline_mcp_settings.json"]),
    client("roo-code", USUAL, &["project: .roo/mcp.json", "user: the file that Edit Global MCP opens"]),
    client(
        "continue",
        Shape::Continue,
        &["project: .continue/mcpServers/mssql.yaml", "user: its mcpServers entry in ~/.continue/config.yaml"],
    ),
    client("kiro", USUAL, &["project: .kiro/settings/mcp.json", "user: ~/.kiro/settings/mcp.json"]),
    client(
        "antigravity",
        USUAL,
        &[
            "the file that View raw config opens: ~/.gemini/config/mcp_config.json or ~/.gemini/antigravity/mcp_config.json",
        ],
    ),
    client("hermes", Shape::Hermes, &["user: ~/.hermes/config.yaml"]).added_by(AddCommand::Hermes),
];

impl Request {
    /// The snippet alone goes to stdout, so that it can be redirected into a file.
    pub fn run(&self, sources: &Sources) -> Result<()> {
        let (config, env_file) = (sources.config_file.as_deref(), sources.env_file.as_deref());
        let client = Client::named(&self.client)?;
        // The client would start the server with it, and show only that the server stopped.
        for path in config.into_iter().chain(env_file) {
            read_file(path).map_err(|cause| {
                Error::invalid(
                    format!("{} cannot be read: {cause}.", path.display()),
                    "Make the file first, or correct its path.",
                )
            })?;
        }
        let mut launch = Launch::of_this_binary(config, env_file)?;
        if self.docker {
            let [config, env_file] = [config, env_file].map(|path| path.map(absolute).transpose());
            launch = Launch::docker(config?, env_file?);
        } else if launch.args.is_empty() {
            launch = with_settings_at_hand(launch, &sources.environment)?;
        }
        super::output::print(client.snippet(&launch).trim_end());
        let _ = writeln!(
            std::io::stderr(),
            "\n{}",
            client.instructions(&launch, Shell::OF_THIS_SYSTEM)
        );
        Ok(())
    }
}

/// The connection in the environment, or else those that `setup` has written, or else an example.
fn with_settings_at_hand(example: Launch, environment: &Variables) -> Result<Launch> {
    if let Some((variables, needs_password)) = printable_variables(environment) {
        return Ok(example.with_variables(variables, needs_password));
    }
    let sources = Sources {
        environment: environment.clone(),
        ..Sources::default()
    };
    if !Settings::load(&sources).is_ok_and(|settings| settings.connections.is_empty()) {
        tell(
            "The snippet shows example settings, since those in the environment cannot all be printed without a secret. Put them in a file, and pass --env-file.\n",
        );
        return Ok(example);
    }
    match settings_file::existing() {
        Some(path) => Launch::of_this_binary(Some(&path), None),
        None => Ok(example),
    }
}

impl Client {
    pub(super) fn named(name: &str) -> Result<&'static Self> {
        let typed = squash(name);
        let exact = CLIENTS.iter().find(|client| squash(client.name) == typed);
        let starting: Vec<_> = CLIENTS
            .iter()
            .filter(|client| client.name.split('-').next() == Some(&typed))
            .collect();
        let only_starting = match starting[..] {
            [only] => Some(only),
            _ => None,
        };
        exact.or(only_starting).ok_or_else(|| {
            let names = CLIENTS.each_ref().map(|client| client.name);
            let suggestion = did_you_mean(name, names);
            Error::invalid(
                format!("There is no client {name}."),
                format!("{suggestion}The clients are: {}.", names.join(", ")),
            )
        })
    }

    const fn added_by(self, command: AddCommand) -> Self {
        Self {
            add_command: Some(command),
            ..self
        }
    }

    const fn trusted_by(self, trust_step: &'static str) -> Self {
        Self { trust_step, ..self }
    }

    /// Where the snippet goes, the command that does the same, and what is then left to do.
    pub(super) fn instructions(&self, launch: &Launch, shell: Shell) -> String {
        let mut lines =
            vec!["Merge this into one of these (on Windows, ~ is %USERPROFILE%):".to_owned()];
        lines.extend(self.places.iter().map(|place| format!("  {place}")));
        if let Some(command) = self
            .add_command
            .and_then(|command| command.line(launch, shell))
        {
            lines.push(format!("Or run this in {}:", shell.name()));
            lines.push(format!("  {command}"));
        }
        if launch.env.iter().any(|(_, value)| value == PASSWORD_FILE.1) {
            let step = "Check the settings, and put the password alone in the file that MSSQL_PASSWORD_FILE names.";
            lines.push(step.to_owned());
        }
        lines.push(self.trust_step.to_owned());
        lines.join("\n")
    }

    pub fn extension(&self) -> &'static str {
        match self.shape {
            Shape::Codex => "toml",
            Shape::Continue | Shape::Hermes => "yaml",
            _ => "json",
        }
    }

    /// A JSON string or array of strings is also valid TOML and YAML.
    pub fn snippet(&self, launch: &Launch) -> String {
        let Launch { command, args, env } = launch;
        let pretty = |value: Value| format!("{value:#}\n");
        let env_object = launch.env_as_json();
        let env_lines = |heading: &str, indent: &str, sign: &str| {
            let lines: String = env
                .iter()
                .map(|(name, value)| format!("{indent}{name}{sign}{}\n", encode(value)))
                .collect();
            if lines.is_empty() {
                lines
            } else {
                format!("{heading}\n{lines}")
            }
        };
        let yaml = || {
            format!(
                "    command: {}\n    args: {}\n{}",
                encode(command),
                encode(args),
                env_lines("    env:", "      ", ": ")
            )
        };

        match self.shape {
            Shape::Json(key) => pretty(
                json!({key: {SERVER_NAME: {"command": command, "args": args, "env": env_object}}}),
            ),
            Shape::VsCode => pretty(
                json!({"servers": {SERVER_NAME: {"type": "stdio", "command": command, "args": args, "env": env_object}}}),
            ),
            Shape::OpenCode => {
                let command: Vec<_> = [command].into_iter().chain(args).collect();
                pretty(
                    json!({"mcp": {SERVER_NAME: {"type": "local", "command": command, "environment": env_object}}}),
                )
            }
            Shape::Codex => {
                let env = env_lines(&format!("\n[mcp_servers.{SERVER_NAME}.env]"), "", " = ");
                format!(
                    "[mcp_servers.{SERVER_NAME}]\ncommand = {}\nargs = {}\n{env}",
                    encode(command),
                    encode(args)
                )
            }
            Shape::Continue => format!(
                "name: SQL Server\nversion: 1.0.0\nschema: v1\nmcpServers:\n  - name: {SERVER_NAME}\n{}",
                yaml()
            ),
            Shape::Hermes => format!("mcp_servers:\n  {SERVER_NAME}:\n{}", yaml()),
        }
    }
}
