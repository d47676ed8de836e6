//! Replaces one of the user's files.

use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::error::{Error, Result};

/// The file is whole or unchanged, whatever happens. A new one can be read only by its owner.
pub(super) fn replace_file(path: &Path, text: &str) -> Result<()> {
    let replace = || -> io::Result<()> {
        // A link into a folder of dotfiles stays a link.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let draft = draft_of(&path, text)?;
        if let Ok(earlier) = path.metadata() {
            draft.as_file().set_permissions(earlier.permissions())?;
        }
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        Ok(())
    };
    replace().map_err(|error| unwritable(path, &error))
}

pub(super) fn unwritable(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    let message = format!("{} cannot be changed: {cause}.", path.display());
    Error::invalid(
        message,
        "The file is unchanged. Fix the cause, and run this again.",
    )
}

pub(super) fn draft_of(path: &Path, text: &str) -> io::Result<NamedTempFile> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    std::fs::create_dir_all(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    Ok(draft)
}
