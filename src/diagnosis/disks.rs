//! Whether the server's disks are known to have room for new files.

use serde::Deserialize;

use crate::catalog::{Query, impl_row, query};
use crate::error::{Code, Error, Result};
use crate::text::size;

pub(super) const DISKS: Query<Disk> = query!(diagnosis, "disks");

/// A disk must keep this much, or a tenth of what is written if that is more.
const LEAST_SPARE_BYTES: f64 = (1u64 << 30) as f64;

#[derive(Deserialize)]
pub(super) struct Disk {
    beside_file: Option<String>,
    root: Option<String>,
    free_bytes: Option<f64>,
}

impl_row!(Disk, about nothing);

/// Each file is a path, with its size in bytes.
pub(super) fn require_room(disks: &[Disk], files: &[(String, Option<f64>)]) -> Result<()> {
    let mut needs: Vec<(&Disk, &str, f64)> = Vec::new();
    for (path, bytes) in files {
        let folder = folder_of(path);
        let Some((disk, bytes)) = disk_of(disks, folder).zip(*bytes) else {
            let message = format!("The server does not tell whether {folder} has room.");
            return Err(refusal(message));
        };
        // Linux may name no volume, and then all the files may be on one.
        let is_same = |(other, ..): &&mut (&Disk, &str, f64)| match (&other.root, &disk.root) {
            (Some(one), Some(another)) => one.eq_ignore_ascii_case(another),
            _ => true,
        };
        match needs.iter_mut().find(is_same) {
            Some((least_free, _, total)) => {
                *total += bytes;
                if disk.free_bytes < least_free.free_bytes {
                    *least_free = disk;
                }
            }
            None => needs.push((disk, folder, bytes)),
        }
    }
    for (disk, folder, bytes) in needs {
        let free = disk.free_bytes.unwrap_or_default();
        let wanted = bytes + LEAST_SPARE_BYTES.max(bytes / 10.0);
        if free < wanted {
            let [free, bytes, wanted] = [free, bytes, wanted].map(|it| size((it / 1024.0) as i64));
            let message = format!(
                "{folder} has {free} free. Writing {bytes} needs {wanted}, to leave some spare."
            );
            return Err(refusal(message));
        }
    }
    Ok(())
}

/// A folder that holds a database file is on that file's disk. Any other is known only by its drive letter, since
/// Linux may have mounted a disk that the server does not list.
fn disk_of<'a>(disks: &'a [Disk], folder: &str) -> Option<&'a Disk> {
    let known = || disks.iter().filter(|disk| disk.free_bytes.is_some());
    let holds_file = |disk: &&Disk| disk.beside_file.as_deref().map(folder_of) == Some(folder);
    let is_above = |disk: &&Disk| {
        let root = disk.root.as_deref().unwrap_or_default().to_lowercase();
        root.get(1..3) == Some(":\\") && folder.to_lowercase().starts_with(&root)
    };
    let nearest = || {
        known()
            .filter(is_above)
            .max_by_key(|disk| disk.root.as_ref().map(String::len))
    };
    known().find(holds_file).or_else(nearest)
}

/// With its last separator.
pub(super) fn folder_of(path: &str) -> &str {
    &path[..path.rfind(['\\', '/']).map_or(0, |at| at + 1)]
}

fn refusal(message: String) -> Error {
    let hint = "Nothing was run, since a full disk stops the server's databases. The user must make room, or run it \
        themselves: mssql_diagnose with topic restore gives the statements.";
    Error::new(Code::QueryRefused, message, hint)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn room_is_known_by_a_file_beside_it_or_by_the_nearest_drive() {
        let disks = json!([
            {"beside_file": "/data/a.mdf", "free_bytes": 12e9},
            {"beside_file": "/logs/a.ldf", "free_bytes": 12e9},
            {"root": "/", "free_bytes": 900e9},
            {"root": "D:\\", "free_bytes": 900e9},
            {"beside_file": "D:\\Small\\x\\a.mdf", "root": "D:\\Small\\", "free_bytes": 2e9},
        ]);
        let disks: Vec<Disk> = serde_json::from_value(disks).unwrap();
        for (files, verdict) in [
            (&[("/data/b", 10e9)][..], "fits"),
            (&[("/data/b", 11e9)], "to leave some spare"),
            (&[("/data/b", 6e9), ("/logs/b", 6e9)], "to leave some spare"),
            (&[("/data/backups/b", 1.0)], "does not tell"),
            (&[("d:\\Backups\\b", 500e9)], "fits"),
            (&[("D:\\Small\\b", 5e9)], "to leave some spare"),
            (&[("\\\\share\\b", 1.0)], "does not tell"),
        ] {
            let files: Vec<_> = files
                .iter()
                .map(|&(path, bytes)| (path.to_owned(), Some(bytes)))
                .collect();
            let found = require_room(&disks, &files)
                .map_or_else(|error| error.message, |()| "fits".to_owned());
            assert!(found.contains(verdict), "{files:?}: {found}");
        }
    }
}
