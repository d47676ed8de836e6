//! Adds this server to a client's own settings. Its other servers, comments and layout stay.

use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::Value;
use toml_edit::DocumentMut;

use crate::cli::client_config::{Client, Launch};
use crate::cli::launch::SERVER_NAME;
use crate::cli::replace::{replace_file, unwritable};
use crate::cli::settings_file::{free_name, implicit_table};
use crate::error::Result;
use crate::folders;
use crate::text::read_file;

/// What became of a client's file.
pub enum Added {
    As(String),
    /// It already starts this server with these settings, under this name.
    Earlier(String),
}

/// The file with the user's own servers. `None` for a client whose file cannot be found or safely edited.
pub fn file_of(client: &Client) -> Option<PathBuf> {
    let at_home = |path: &str| Some(folders::home()?.join(path));
    let in_settings = |path: &str| Some(folders::settings()?.join(path));
    let candidates = match client.name {
        "claude-code" => vec![at_home(".claude.json")],
        "claude-desktop" => vec![in_settings("Claude/claude_desktop_config.json")],
        "cursor" => vec![at_home(".cursor/mcp.json")],
        "vscode" => vec![in_settings("Code/User/mcp.json")],
        "windsurf" => vec![
            match cfg!(windows) {
                true => in_settings("devin/mcp_config.json"),
                false => at_home(".config/devin/mcp_config.json"),
            },
            at_home(".codeium/windsurf/mcp_config.json"),
        ],
        "zed" if cfg!(windows) => vec![in_settings("Zed/settings.json")],
        "zed" => vec![at_home(".config/zed/settings.json")],
        "codex" => vec![at_home(".codex/config.toml")],
        "gemini-cli" => vec![at_home(".gemini/settings.json")],
        "opencode" => vec![at_home(".config/opencode/opencode.json")],
        "cline" => vec![at_home(".cline/data/settings/cline_mcp_settings.json")],
        "kiro" => vec![at_home(".kiro/settings/mcp.json")],
        _ => Vec::new(),
    };
    let candidates: Vec<PathBuf> = candidates.into_iter().flatten().collect();
    let in_use = candidates.iter().find(|path| is_in_use(path));
    in_use.or(candidates.first()).cloned()
}

pub fn seems_installed(client: &Client) -> bool {
    file_of(client).is_some_and(|path| is_in_use(&path))
}

fn is_in_use(file: &Path) -> bool {
    let own_folder = file
        .parent()
        .filter(|it| Some(*it) != folders::home().as_deref());
    file.exists() || own_folder.is_some_and(Path::exists)
}

pub fn add(client: &Client, path: &Path, launch: &Launch) -> Result<Added> {
    let text = match path.exists() {
        true => read_file(path).map_err(|error| unwritable(path, &error))?,
        false => String::new(),
    };
    let settings_file = launch.args.last().map_or("", String::as_str);
    let snippet = client.snippet(launch);
    let merged = match client.extension() {
        "toml" => merge_toml(&text, &snippet, settings_file),
        _ => merge_json(&text, &snippet, settings_file),
    };
    let (added, text) = merged.map_err(|cause| unwritable(path, &cause))?;
    if let Added::As(_) = added {
        replace_file(path, &text)?;
    }
    Ok(added)
}

type Merged = std::result::Result<(Added, String), String>;

fn merge_json(text: &str, snippet: &str, settings_file: &str) -> Merged {
    let snippet: Value = serde_json::from_str(snippet).expect("a snippet is JSON");
    let (key, ours) = snippet
        .as_object()
        .into_iter()
        .flatten()
        .next()
        .expect("a snippet has a key");
    let root = CstRootNode::parse(text, &ParseOptions::default());
    let root = root.map_err(|error| format!("it is not JSON, at line {}", error.line_display()))?;
    let servers = root.object_value_or_create();
    let servers = servers.and_then(|all| all.object_value_or_create(key));
    let servers = servers.ok_or_else(|| format!("it has no object for {key}"))?;

    let existing = servers.to_serde_value().unwrap_or_default();
    for (name, server) in existing.as_object().into_iter().flatten() {
        let words = ["args", "command"].map(|key| server[key].as_array());
        if words
            .into_iter()
            .flatten()
            .flatten()
            .any(|word| word == settings_file)
        {
            return Ok((Added::Earlier(name.clone()), String::new()));
        }
    }
    let name = free_name(SERVER_NAME, |name| servers.get(name).is_some());
    servers.append(&name, as_input(&ours[SERVER_NAME]));
    Ok((Added::As(name), root.to_string()))
}

fn merge_toml(text: &str, snippet: &str, settings_file: &str) -> Merged {
    const KEY: &str = "mcp_servers";
    let snippet: DocumentMut = snippet.parse().expect("a snippet is TOML");
    let mut document: DocumentMut = text.parse().map_err(|_| "it is not TOML")?;
    let servers = document.entry(KEY).or_insert(implicit_table());
    let servers = servers.as_table_mut();
    let servers = servers.ok_or_else(|| format!("its {KEY} are not [{KEY}.NAME] tables"))?;
    for (name, server) in servers.iter() {
        let words = server.get("args").and_then(|args| args.as_array());
        if words
            .into_iter()
            .flatten()
            .any(|word| word.as_str() == Some(settings_file))
        {
            return Ok((Added::Earlier(name.to_owned()), String::new()));
        }
    }
    let name = free_name(SERVER_NAME, |name| servers.contains_key(name));
    let ours = snippet[KEY][SERVER_NAME].as_table().into_iter().flatten();
    let ours = ours.map(|(key, item)| (key, item.clone()));
    servers.insert(&name, toml_edit::Table::from_iter(ours).into());
    Ok((Added::As(name), document.to_string()))
}

fn as_input(value: &Value) -> CstInputValue {
    match value {
        Value::Array(items) => CstInputValue::Array(items.iter().map(as_input).collect()),
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(key, value)| (key.clone(), as_input(value)));
            CstInputValue::Object(fields.collect())
        }
        text => CstInputValue::String(text.as_str().unwrap_or_default().to_owned()),
    }
}
