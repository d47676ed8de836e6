//! The one folder that tools may write to, and the names that stay inside it on every system.

use std::path::{Path, PathBuf};

use super::error::{FileError, Result};

const MAX_NAME_BYTES: usize = 200;
/// Windows opens a device for these, whatever folder or extension they are given.
const DEVICES: [&str; 6] = ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"];
const NUMBERED_DEVICES: [&str; 2] = ["COM", "LPT"];

pub fn path_in(folder: &Path, name: &str) -> Result<PathBuf> {
    let reason = if name.contains(['/', '\\', ':']) {
        "it holds a path"
    } else if name.contains(|c: char| c.is_control() || "<>\"|?*".contains(c)) {
        "it holds a character that Windows forbids"
    } else if name.starts_with(['.', ' ']) || name.ends_with(['.', ' ']) {
        "it starts or ends with a dot or a space"
    } else if is_device(name) {
        "it names a Windows device"
    } else if name.len() > MAX_NAME_BYTES {
        "it is longer than 200 bytes"
    } else {
        return Ok(std::path::absolute(folder)?.join(name));
    };
    Err(FileError::NotAPlainName { reason })
}

pub fn is_device(name: &str) -> bool {
    let stem = name
        .split('.')
        .next()
        .unwrap_or_default()
        .trim_end()
        .to_uppercase();
    let is_numbered = |prefix: &&str| {
        let number = stem.strip_prefix(prefix).unwrap_or_default();
        number.chars().count() == 1 && number.starts_with(char::is_numeric)
    };
    DEVICES.contains(&stem.as_str()) || NUMBERED_DEVICES.iter().any(is_numbered)
}
