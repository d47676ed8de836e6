//! The command with which a client adds a server to its own settings, quoted for the shell.

use serde_json::json;

use super::launch::{Launch, SERVER_NAME};

/// The clients that have such a command. Each adds the server for the user, not for one project.
#[derive(Clone, Copy)]
pub enum AddCommand {
    ClaudeCode,
    Codex,
    Gemini,
    Hermes,
    VsCode,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shell {
    Posix,
    PowerShell,
}

impl Shell {
    pub const OF_THIS_SYSTEM: Self = if cfg!(windows) {
        Self::PowerShell
    } else {
        Self::Posix
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::Posix => "a shell",
            Self::PowerShell => "PowerShell",
        }
    }

    fn quote(self, word: &str) -> String {
        let is_plain = !word.is_empty()
            && word
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_/".contains(c));
        match self {
            Self::Posix if is_plain => word.to_owned(),
            Self::Posix => format!("'{}'", word.replace('\'', r"'\''")),
            // npm installs clients as PowerShell scripts, and PowerShell keeps a bare `--` from a script.
            Self::PowerShell if is_plain && word != "--" => word.to_owned(),
            Self::PowerShell => {
                let mut quoted = String::from("'");
                for character in word.chars() {
                    // PowerShell takes curly quotes for straight ones.
                    if "'‘’‚‛".contains(character) {
                        quoted.push(character);
                    }
                    quoted.push(character);
                }
                quoted + "'"
            }
        }
    }
}

impl AddCommand {
    /// `None` where the command cannot be quoted reliably.
    pub fn line(self, launch: &Launch, shell: Shell) -> Option<String> {
        // On Windows `code` is a batch file, and each version of PowerShell passes it the JSON's quotes differently.
        if matches!(self, Self::VsCode) && shell == Shell::PowerShell {
            return None;
        }
        let words: Vec<String> = self
            .words(launch)
            .iter()
            .map(|word| shell.quote(word))
            .collect();
        Some(words.join(" "))
    }

    fn words(self, launch: &Launch) -> Vec<String> {
        let command = launch.command.as_str();
        let args: Vec<&str> = launch.args.iter().map(String::as_str).collect();
        let assignments: Vec<String> = launch
            .env
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        let env_options: Vec<&str> = assignments
            .iter()
            .flat_map(|assignment| ["--env", assignment])
            .collect();
        let as_json;

        let mut words = Vec::new();
        match self {
            Self::ClaudeCode => {
                words.extend(["claude", "mcp", "add", "--scope", "user", SERVER_NAME]);
                words.extend(env_options);
                words.extend(["--", command]);
                words.extend(args);
            }
            Self::Codex => {
                words.extend(["codex", "mcp", "add", SERVER_NAME]);
                words.extend(env_options);
                words.extend(["--", command]);
                words.extend(args);
            }
            Self::Gemini => {
                words.extend(["gemini", "mcp", "add", "--scope", "user"]);
                words.extend(env_options);
                words.extend([SERVER_NAME, command]);
                if !args.is_empty() {
                    words.push("--");
                    words.extend(args);
                }
            }
            Self::Hermes => {
                words.extend(["hermes", "mcp", "add", SERVER_NAME, "--command", command]);
                // Hermes takes all the variables after one `--env`, and everything after `--args` as arguments.
                if !assignments.is_empty() {
                    words.push("--env");
                    words.extend(assignments.iter().map(String::as_str));
                }
                if !args.is_empty() {
                    words.push("--args");
                    words.extend(args);
                }
            }
            Self::VsCode => {
                let env = launch.env_as_json();
                as_json =
                    json!({"name": SERVER_NAME, "command": command, "args": args, "env": env})
                        .to_string();
                words.extend(["code", "--add-mcp", &as_json]);
            }
        }
        words.into_iter().map(str::to_owned).collect()
    }
}
