//! The hidden file that an export writes beside its destination.
//!
//! Its writer keeps it locked. The system lifts a lock when its process ends, so a part that can be
//! locked was left by a process that was killed.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tempfile::NamedTempFile;

use crate::sync::locked;

const PREFIX: &str = ".mssql-mcp-";
const SUFFIX: &str = ".part";

/// A folder may hold many files, so each is searched only once by a process.
static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// It has the permissions of any new file there, so that those who may read the folder can read it.
pub fn create_in(folder: &Path) -> io::Result<NamedTempFile> {
    let is_first = locked(&SWEPT).insert(folder.to_owned());
    if is_first {
        remove_orphans(folder);
    }
    let mut builder = tempfile::Builder::new();
    builder
        .prefix(PREFIX)
        .suffix(SUFFIX)
        .make_in(folder, |path| {
            let file = File::create_new(path)?;
            // Where the file system has no locks, no part is ever taken for an orphan.
            let _ = file.lock();
            if !path.try_exists()? {
                // A sweep locked it first. This error makes the builder try another name.
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            Ok(file)
        })
}

fn remove_orphans(folder: &Path) {
    let Ok(entries) = fs::read_dir(folder) else {
        return;
    };
    for part in entries.flatten().filter(is_part) {
        if let Ok(file) = File::options().write(true).open(part.path())
            && file.try_lock().is_ok()
        {
            let _ = fs::remove_file(part.path());
        }
    }
}

fn is_part(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    let name = name.to_string_lossy();
    name.starts_with(PREFIX)
        && name.ends_with(SUFFIX)
        && entry.file_type().is_ok_and(|kind| kind.is_file())
}
