//! The open file. Every read of it fails once its call has ended, which also stops the libraries that parse it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::error::{ImportError, MAX_FILE_BYTES, Result};
use super::reader::Reader;
use crate::identity::Digest;

/// Its clones share one descriptor, and each has a position of its own.
#[derive(Clone)]
pub struct Source {
    pub reader: Reader,
    file: Arc<File>,
    position: u64,
    when_opened: Version,
}

#[derive(Clone, Copy, PartialEq)]
struct Version {
    bytes: u64,
    modified: Option<SystemTime>,
}

impl Source {
    pub fn open(path: &Path, reader: &Reader) -> Result<Self> {
        // A link could lead out of the folder.
        if !std::fs::symlink_metadata(path)?.is_file() {
            return Err(ImportError::NotAFile);
        }
        let file = File::open(path)?;
        let when_opened = Version::of(&file)?;
        if when_opened.bytes > MAX_FILE_BYTES {
            return Err(ImportError::TooLarge);
        }
        Ok(Self {
            reader: reader.clone(),
            file: Arc::new(file),
            position: 0,
            when_opened,
        })
    }

    pub fn is_at_end(&self) -> bool {
        self.position >= self.when_opened.bytes
    }

    /// Of all its bytes. It fails if the file has changed since it was opened.
    pub fn digest(&self) -> Result<Digest> {
        let digest = Digest::of_stream(self.clone())?;
        if Version::of(&self.file)? != self.when_opened {
            return Err(ImportError::Changed);
        }
        Ok(digest)
    }
}

impl Version {
    fn of(file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self {
            bytes: metadata.len(),
            modified: metadata.modified().ok(),
        })
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.require_wanted()?;
        let mut file = &*self.file;
        file.seek(SeekFrom::Start(self.position))?;
        // A file that grows meanwhile must not lead past the limit.
        let left = self.when_opened.bytes.saturating_sub(self.position);
        let length = file.take(left).read(buffer)?;
        self.position += length as u64;
        Ok(length)
    }
}

impl Seek for Source {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.when_opened.bytes.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
