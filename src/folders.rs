//! Where programs keep a user's settings. Only the environment is asked, so a process with none reads nobody's.

use std::path::PathBuf;

pub fn home() -> Option<PathBuf> {
    named_by(if cfg!(windows) { "USERPROFILE" } else { "HOME" })
}

pub fn settings() -> Option<PathBuf> {
    if cfg!(windows) {
        named_by("APPDATA")
    } else if cfg!(target_os = "macos") {
        Some(home()?.join("Library/Application Support"))
    } else {
        named_by("XDG_CONFIG_HOME").or_else(|| Some(home()?.join(".config")))
    }
}

pub fn own() -> Option<PathBuf> {
    Some(settings()?.join("mssql-mcp"))
}

fn named_by(variable: &str) -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os(variable)?);
    path.is_absolute().then_some(path)
}
