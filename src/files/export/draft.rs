//! A file that does not have its name until it is whole. Dropping it leaves nothing behind.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tempfile::TempPath;

use super::options::Destination;
use super::part;
use crate::files::error::{FileError, Result};

/// The disk works while rows still arrive, so that little is left to wait for at the end.
const SYNC_EVERY: u64 = 8 << 20;

pub struct Draft {
    // It must be dropped before the part's name, since Windows cannot always remove a file that is open.
    file: Arc<LimitedFile>,
    /// Only a draft that will be given a name has one meanwhile.
    part: Option<TempPath>,
}

pub struct Writer {
    file: Arc<LimitedFile>,
    /// `None` if the file need not reach the disk.
    unsynced: Option<u64>,
}

struct LimitedFile {
    file: File,
    limit: u64,
    /// The bytes that were offered, which pass the limit when a write is refused.
    offered: AtomicU64,
}

/// Writes a file that is already whole in memory.
pub fn save(text: &str, destination: &Destination, max_bytes: u64) -> Result<()> {
    let draft = Draft::new(destination, max_bytes)?;
    let written = draft.writer().write_all(text.as_bytes());
    written.map_err(|error| draft.explain(error.into()))?;
    draft.publish(destination).map(drop)
}

impl Draft {
    pub fn new(destination: &Destination, max_bytes: u64) -> Result<Self> {
        let Destination::File {
            path,
            may_overwrite,
        } = destination
        else {
            return Self::scratch(destination, max_bytes);
        };
        require_free(path, *may_overwrite)?;
        let folder = folder_of(destination)?;
        let part = part::create_in(&folder).map_err(|cause| FileError::Folder { folder, cause })?;
        let (file, name) = part.into_parts();
        Ok(Self::of(file, Some(name), max_bytes))
    }

    /// One that is only read back. The system removes it, however the process ends.
    pub fn scratch(destination: &Destination, max_bytes: u64) -> Result<Self> {
        let folder = folder_of(destination)?;
        let file =
            tempfile::tempfile_in(&folder).map_err(|cause| FileError::Folder { folder, cause })?;
        Ok(Self::of(file, None, max_bytes))
    }

    fn of(file: File, part: Option<TempPath>, max_bytes: u64) -> Self {
        let file = Arc::new(LimitedFile {
            file,
            limit: max_bytes,
            offered: AtomicU64::new(0),
        });
        Self { file, part }
    }

    pub fn writer(&self) -> Writer {
        Writer {
            file: self.file.clone(),
            unsynced: self.part.is_some().then_some(0),
        }
    }

    /// What has been written, from its start. Its writers must have been dropped.
    pub fn into_reader(self) -> io::Result<File> {
        let mut file = Arc::into_inner(self.file).expect("no writer is left").file;
        file.rewind()?;
        Ok(file)
    }

    /// The error's true cause. An encoder sees the limit as any other failure to write.
    pub fn explain(&self, error: FileError) -> FileError {
        let LimitedFile { limit, offered, .. } = &*self.file;
        if offered.load(Relaxed) > *limit {
            FileError::TooLarge { limit: *limit }
        } else {
            error
        }
    }

    /// Gives its size in bytes.
    pub fn publish(mut self, destination: &Destination) -> Result<u64> {
        let bytes = self.file.offered.load(Relaxed);
        match destination {
            Destination::Stdout => print(self.into_reader()?)?,
            Destination::File {
                path,
                may_overwrite,
            } => {
                // A full disk may show only now.
                self.file.file.sync_data()?;
                let part = self.part.take().expect("a file's draft is a part");
                rename(part, path, *may_overwrite)?;
            }
        }
        Ok(bytes)
    }
}

fn folder_of(destination: &Destination) -> io::Result<PathBuf> {
    match destination {
        Destination::File { path, .. } => {
            let path = std::path::absolute(path)?;
            Ok(path.parent().unwrap_or(&path).to_owned())
        }
        Destination::Stdout => Ok(std::env::temp_dir()),
    }
}

fn require_free(path: &Path, may_overwrite: bool) -> Result<()> {
    match path.symlink_metadata() {
        Ok(found) if !found.is_file() => Err(FileError::NotAFile(path.to_owned())),
        Ok(_) if !may_overwrite => Err(FileError::Exists(path.to_owned())),
        _ => Ok(()),
    }
}

fn rename(part: TempPath, path: &Path, may_overwrite: bool) -> Result<()> {
    let outcome = if may_overwrite {
        part.persist(path)
    } else {
        part.persist_noclobber(path)
    };
    outcome.map_err(|failure| match failure.error.kind() {
        io::ErrorKind::AlreadyExists => FileError::Exists(path.to_owned()),
        _ => failure.error.into(),
    })
}

fn print(mut file: File) -> io::Result<()> {
    match io::copy(&mut file, &mut io::stdout().lock()) {
        // A closed pipe means that its reader has had enough, as `head` does.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
        _ => Ok(()),
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let LimitedFile {
            file,
            limit,
            offered,
        } = &*self.file;
        let length = bytes.len() as u64;
        if offered.fetch_add(length, Relaxed) + length > *limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        (&*file).write_all(bytes)?;
        if let Some(unsynced) = &mut self.unsynced {
            *unsynced += length;
            if *unsynced >= SYNC_EVERY {
                *unsynced = 0;
                file.sync_data()?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
