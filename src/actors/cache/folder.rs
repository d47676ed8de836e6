//! Undo records in a folder, where they outlive the process.
//!
//! A record is `undo-1/CALLER/EXPIRY-ID/`, with a file for each part. The 1 is the version of the
//! format, and the expiry is in milliseconds since 1970. It is written under another name first, so
//! that half of one is never found. `CALLER/usage` spares most writes from measuring the other records.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::handle::{Handle, HandleKey, HandleKind, Result, Store, StoreError, require_within};
use crate::identity::Caller;
use crate::json;
use crate::sync::off_thread;

const DRAFT: &str = "draft";
const USAGE: &str = "usage";
/// A command ends before any sweep, so its write must now and then remove the expired records.
const MEASURE_EVERY: Duration = Duration::from_secs(60 * 60);
/// The least that a record takes on a disk: a block for its folder, and one for each of two parts.
const SMALLEST_RECORD_BYTES: usize = 3 * 4_096;

pub struct FolderStore(PathBuf);

struct Record {
    expiry: i64,
    id: String,
    path: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
struct Usage {
    /// Records that were removed still count, until all are measured again.
    bytes: u64,
    measure_at: i64,
}

impl FolderStore {
    pub fn new(folder: &Path) -> Self {
        Self(folder.join("undo-1"))
    }

    /// Removes every caller's expired records, since they hold real data.
    pub async fn sweep(&self) {
        let root = self.0.clone();
        off_thread(move || {
            for caller in fs::read_dir(root).into_iter().flatten().flatten() {
                let _ = records(&caller.path());
            }
        })
        .await;
    }

    pub async fn check(&self) -> Result<()> {
        self.require_room(HandleKind::Undo, 0).await
    }

    async fn in_folder_of<T: Send + 'static>(
        &self,
        caller: &Caller,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let folder = self.0.join(caller.safe_name());
        off_thread(move || work(&folder)).await.map_err(store_error)
    }
}

#[async_trait]
impl Store for FolderStore {
    async fn put(&self, key: &HandleKey, handle: Handle) -> Result<()> {
        let (id, room) = (key.id.clone(), key.kind.room());
        require_within(room, handle.bytes())?;
        self.in_folder_of(&key.caller, move |folder| {
            write(folder, &id, &handle)?;
            // The record is kept by now, so this failure must not deny that.
            if let Err(error) = keep_within(folder, room as u64, handle.bytes() as u64) {
                tracing::warn!(%error, "the undo records could not be measured");
            }
            Ok(())
        })
        .await
    }

    /// Only writing shows a quota as well as a full disk.
    async fn require_room(&self, kind: HandleKind, bytes: usize) -> Result<()> {
        require_within(kind.room(), bytes)?;
        let root = self.0.clone();
        let trying = move || {
            make_private(&root)?;
            let mut filler = io::repeat(b' ').take((SMALLEST_RECORD_BYTES + bytes) as u64);
            io::copy(&mut filler, &mut tempfile::tempfile_in(&root)?)
        };
        off_thread(trying).await.map(drop).map_err(store_error)
    }

    async fn get(&self, key: &HandleKey, part: &str) -> Result<Option<String>> {
        let (id, part) = (key.id.clone(), part.to_owned());
        self.in_folder_of(&key.caller, move |folder| {
            find(folder, &id)?
                .map(|record| record.read(&part))
                .transpose()
        })
        .await
    }

    async fn take(&self, key: &HandleKey, part: &str) -> Result<Option<String>> {
        let (id, part) = (key.id.clone(), part.to_owned());
        self.in_folder_of(&key.caller, move |folder| {
            let Some(record) = find(folder, &id)? else {
                return Ok(None);
            };
            let text = record.read(&part)?;
            fs::remove_dir_all(record.path)?;
            Ok(Some(text))
        })
        .await
    }

    async fn list(&self, caller: &Caller, _: HandleKind, part: &str) -> Result<Vec<String>> {
        let part = part.to_owned();
        self.in_folder_of(caller, move |folder| {
            Ok(records(folder)?
                .iter()
                .filter_map(|record| record.read(&part).ok())
                .collect())
        })
        .await
    }
}

fn store_error(error: io::Error) -> StoreError {
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => StoreError::Full,
        _ => StoreError::Unavailable {
            cause: error.to_string(),
        },
    }
}

fn make_private(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

fn moment_after(time: Duration) -> i64 {
    jiff::Timestamp::now().as_millisecond() + time.as_millis() as i64
}

fn write(folder: &Path, id: &str, handle: &Handle) -> io::Result<()> {
    let name = format!("{}-{id}", moment_after(handle.lifetime));
    let draft = folder.join(format!("{name}.{DRAFT}"));
    make_private(&draft)?;
    let written = handle.parts.iter().try_for_each(|(part, text)| {
        let mut file = File::create(draft.join(part))?;
        file.write_all(text.as_bytes())?;
        file.sync_all()
    });
    let outcome = written.and_then(|()| fs::rename(&draft, folder.join(name)));
    if outcome.is_err() {
        let _ = fs::remove_dir_all(&draft);
    }
    outcome
}

/// Those that are whole and have not expired, newest first. The expired ones are removed.
fn records(folder: &Path) -> io::Result<Vec<Record>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let now = moment_after(Duration::ZERO);
    let mut records = Vec::new();
    for record in entries.filter_map(|entry| Record::at(entry.ok()?.path())) {
        if record.expiry <= now {
            let _ = fs::remove_dir_all(&record.path);
        } else if !record.id.ends_with(DRAFT) {
            records.push(record);
        }
    }
    records.sort_by_key(|record| std::cmp::Reverse(record.expiry));
    Ok(records)
}

/// The id comes from a caller, so it is compared with names and never becomes a path.
fn find(folder: &Path, id: &str) -> io::Result<Option<Record>> {
    Ok(records(folder)?.into_iter().find(|record| record.id == id))
}

/// Counts a new record, and removes the oldest if all take more than the room.
fn keep_within(folder: &Path, room: u64, added_bytes: u64) -> io::Result<()> {
    let mut file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(folder.join(USAGE))?;
    // Other processes may share the folder. Without a lock the count can only be low until the next measuring.
    let _ = file.lock();
    let mut usage: Usage = serde_json::from_str(&io::read_to_string(&file)?).unwrap_or_default();
    usage.bytes += added_bytes;
    if usage.bytes > room || usage.measure_at <= moment_after(Duration::ZERO) {
        usage = Usage {
            bytes: trim(folder, room)?,
            measure_at: moment_after(MEASURE_EVERY),
        };
    }
    let text = json::encode(&usage);
    file.rewind()?;
    file.write_all(text.as_bytes())?;
    file.set_len(text.len() as u64)
}

/// Gives the bytes that are left. A folder that is too full loses a little more than it must, or
/// each later write would measure it again.
fn trim(folder: &Path, room: u64) -> io::Result<u64> {
    let mut records: Vec<(u64, Record)> = records(folder)?
        .into_iter()
        .map(|record| (record.bytes(), record))
        .collect();
    let mut total: u64 = records.iter().map(|(bytes, _)| bytes).sum();
    if total <= room {
        return Ok(total);
    }
    while total > room - room / 16 && records.len() > 1 {
        let (bytes, oldest) = records.pop().expect("there are several");
        let _ = fs::remove_dir_all(oldest.path);
        total -= bytes;
    }
    Ok(total)
}

impl Record {
    fn at(path: PathBuf) -> Option<Self> {
        let (expiry, id) = path.file_name()?.to_str()?.split_once('-')?;
        Some(Self {
            expiry: expiry.parse().ok()?,
            id: id.to_owned(),
            path,
        })
    }

    fn read(&self, part: &str) -> io::Result<String> {
        fs::read_to_string(self.path.join(part))
    }

    fn bytes(&self) -> u64 {
        let files = fs::read_dir(&self.path).into_iter().flatten().flatten();
        files
            .filter_map(|file| Some(file.metadata().ok()?.len()))
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOM: u64 = 1_600;

    /// Each lives a second longer than the one before, so that it counts as newer.
    fn put(folder: &Path, number: u64, bytes: usize) {
        let handle = Handle {
            parts: [("rows".to_owned(), "x".repeat(bytes))].into(),
            lifetime: Duration::from_secs(600 + number),
        };
        write(folder, &number.to_string(), &handle).unwrap();
        keep_within(folder, ROOM, bytes as u64).unwrap();
    }

    #[test]
    fn a_write_looks_at_the_other_records_only_when_they_may_be_too_many() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        // Whatever lists the records removes this one.
        let expired = folder.join("1-expired");
        fs::create_dir(&expired).unwrap();
        put(folder, 0, 100);
        assert!(!expired.exists());

        fs::create_dir(&expired).unwrap();
        (1..16).for_each(|number| put(folder, number, 100));
        assert!(expired.exists());
        put(folder, 16, 100);
        assert!(!expired.exists());

        fs::create_dir(&expired).unwrap();
        put(folder, 17, 100);
        assert!(expired.exists());
        let kept = records(folder).unwrap();
        assert_eq!((kept.len(), kept.last().unwrap().id.as_str()), (16, "2"));
    }

    #[test]
    fn the_newest_record_stays_even_if_it_takes_all_the_room() {
        let folder = tempfile::tempdir().unwrap();
        put(folder.path(), 0, 100);
        put(folder.path(), 1, ROOM as usize);
        let ids: Vec<String> = records(folder.path())
            .unwrap()
            .into_iter()
            .map(|record| record.id)
            .collect();
        assert_eq!(ids, ["1"]);
    }
}
