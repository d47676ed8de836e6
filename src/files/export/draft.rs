//! A file that has no name until it is whole. Dropping it leaves nothing behind.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tempfile::NamedTempFile;

use super::options::Destination;
use crate::files::error::{FileError, Result};

/// The disk works while rows still arrive, so that little is left to wait for at the end.
const SYNC_EVERY: u64 = 8 << 20;

pub(super) struct Draft {
    file: NamedTempFile,
    limit: u64,
    /// The bytes that were offered, which pass the limit when a write is refused.
    offered: Arc<AtomicU64>,
}

pub(super) struct Writer {
    file: File,
    unsynced: u64,
    limit: u64,
    offered: Arc<AtomicU64>,
}

impl Destination {
    fn folder(&self) -> io::Result<PathBuf> {
        match self {
            Destination::File { path, .. } => {
                let path = std::path::absolute(path)?;
                Ok(path.parent().unwrap_or(&path).to_owned())
            }
            Destination::Stdout => Ok(std::env::temp_dir()),
        }
    }

    fn check(&self) -> Result<()> {
        let Destination::File {
            path,
            may_overwrite,
        } = self
        else {
            return Ok(());
        };
        match path.symlink_metadata() {
            Ok(found) if !found.is_file() => Err(FileError::NotAFile(path.clone())),
            Ok(_) if !may_overwrite => Err(FileError::Exists(path.clone())),
            _ => Ok(()),
        }
    }
}

impl Draft {
    pub fn new(destination: &Destination, limit: u64) -> Result<Self> {
        destination.check()?;
        let folder = destination.folder()?;
        let file = match destination {
            Destination::File { .. } => in_folder(&folder),
            Destination::Stdout => NamedTempFile::new_in(&folder),
        };
        Ok(Self {
            file: file.map_err(|cause| FileError::Folder { folder, cause })?,
            limit,
            offered: Arc::default(),
        })
    }

    pub fn writer(&self) -> Result<Writer> {
        Ok(Writer {
            file: self.file.as_file().try_clone()?,
            unsynced: 0,
            limit: self.limit,
            offered: self.offered.clone(),
        })
    }

    /// What has been written so far, from its start.
    pub fn reader(&self) -> Result<File> {
        Ok(self.file.reopen()?)
    }

    /// The error's true cause. An encoder sees the limit as any other failure to write.
    pub fn explain(&self, error: FileError) -> FileError {
        if self.offered.load(Relaxed) > self.limit {
            FileError::TooLarge { limit: self.limit }
        } else {
            error
        }
    }

    /// Gives its size in bytes.
    pub fn publish(mut self, destination: &Destination) -> Result<u64> {
        let bytes = self.offered.load(Relaxed);
        let Destination::File {
            path,
            may_overwrite,
        } = destination
        else {
            self.file.rewind()?;
            return match io::copy(self.file.as_file_mut(), &mut io::stdout().lock()) {
                // The reader has had enough, as `head` does.
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
                _ => Ok(bytes),
            };
        };
        // A full disk may show only now.
        self.file.as_file().sync_data()?;
        let named = if *may_overwrite {
            self.file.persist(path)
        } else {
            self.file.persist_noclobber(path)
        };
        match named.map_err(|failure| failure.error) {
            Ok(_) => Ok(bytes),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Err(FileError::Exists(path.clone()))
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// With the permissions of any new file there, so that those who may read the folder can read it.
fn in_folder(folder: &Path) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".mssql-mcp-").suffix(".part");
    builder.make_in(folder, |path| File::create_new(path))
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = bytes.len() as u64;
        if self.offered.fetch_add(length, Relaxed) + length > self.limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.file.write_all(bytes)?;
        self.unsynced += length;
        if self.unsynced >= SYNC_EVERY {
            self.unsynced = 0;
            self.file.sync_data()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
