//! Rows on their way to a server, packed into chunks of bytes. Those of a file wait on disk, so that an import takes
//! the same memory whatever its size.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex};

use sha2::{Digest as _, Sha256};

use super::param::ParamValue;
use crate::identity::Digest;
use crate::sync::{locked, off_thread};

const CHUNK_BYTES: usize = 128 << 10;

/// A row's number, and its values.
pub type Numbered = (u32, Vec<ParamValue>);

#[derive(Debug)]
pub struct PackedRows {
    width: usize,
    count: usize,
    bytes: usize,
    hasher: Sha256,
    /// No row is split between two.
    chunks: Vec<Chunk>,
    /// It has no name, so the system removes it however this process ends.
    file: Option<Arc<Mutex<File>>>,
}

#[derive(Debug)]
enum Chunk {
    Held(Vec<u8>),
    Spilled { start: u64, length: usize },
}

impl PackedRows {
    /// `width` is the number of values in each row.
    pub fn new(width: usize) -> Self {
        Self {
            width,
            count: 0,
            bytes: 0,
            hasher: Sha256::new(),
            chunks: Vec::new(),
            file: None,
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// It stands for all the rows, with their numbers.
    pub fn digest(&self) -> Digest {
        Digest::of_bytes(&self.hasher.clone().finalize())
    }

    pub fn has_spilled(&self) -> bool {
        self.file.is_some()
    }

    pub fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    pub fn push(&mut self, number: u32, row: &[ParamValue]) {
        if !matches!(self.chunks.last(), Some(Chunk::Held(last)) if last.len() < CHUNK_BYTES) {
            self.chunks.push(Chunk::Held(Vec::new()));
        }
        let Some(Chunk::Held(chunk)) = self.chunks.last_mut() else {
            unreachable!("the last chunk has room");
        };
        let before = chunk.len();
        chunk.extend(number.to_le_bytes());
        row.iter().for_each(|value| pack(value, chunk));
        self.hasher.update(&chunk[before..]);
        self.bytes += chunk.len() - before;
        self.count += 1;
    }

    /// Moves the latest chunk to a temporary file if it is full, and is not the first. This blocks.
    pub fn spill(&mut self) -> io::Result<()> {
        let [_, .., last] = &mut self.chunks[..] else {
            return Ok(());
        };
        let bytes = match last {
            Chunk::Held(bytes) if bytes.len() >= CHUNK_BYTES => bytes,
            _ => return Ok(()),
        };
        let file = match &self.file {
            Some(file) => file,
            None => self
                .file
                .insert(Arc::new(Mutex::new(tempfile::tempfile()?))),
        };
        let mut file = locked(file);
        let (start, length) = (file.seek(SeekFrom::End(0))?, bytes.len());
        file.write_all(bytes)?;
        *last = Chunk::Spilled { start, length };
        Ok(())
    }

    /// The rows of the chunk at this position.
    pub async fn chunk(&self, position: usize) -> io::Result<Vec<Numbered>> {
        let (start, length) = match self.chunks[position] {
            Chunk::Held(ref bytes) => return self.unpack(bytes),
            Chunk::Spilled { start, length } => (start, length),
        };
        let file = self.file.clone().expect("a chunk was spilled to it");
        let reading = move || {
            let (mut file, mut bytes) = (locked(&file), vec![0; length]);
            file.seek(SeekFrom::Start(start))?;
            file.read_exact(&mut bytes).map(|()| bytes)
        };
        self.unpack(&off_thread(reading).await?)
    }

    /// The first rows that pass a test.
    pub async fn first(
        &self,
        most: usize,
        is_wanted: impl Fn(&Numbered) -> bool,
    ) -> io::Result<Vec<Numbered>> {
        let mut found = Vec::new();
        for position in 0..self.chunks.len() {
            if found.len() >= most {
                break;
            }
            found.extend(self.chunk(position).await?.into_iter().filter(&is_wanted));
        }
        found.truncate(most);
        Ok(found)
    }

    fn unpack(&self, mut bytes: &[u8]) -> io::Result<Vec<Numbered>> {
        let mut rows = Vec::new();
        while !bytes.is_empty() {
            let number = u32::from_le_bytes(take(&mut bytes)?);
            let mut row = Vec::with_capacity(self.width);
            for _ in 0..self.width {
                row.push(unpack(&mut bytes)?);
            }
            rows.push((number, row));
        }
        Ok(rows)
    }
}

fn pack(value: &ParamValue, out: &mut Vec<u8>) {
    let mut add = |tag: u8, fixed: &[u8], rest: &[u8]| {
        out.push(tag);
        out.extend_from_slice(fixed);
        out.extend_from_slice(rest);
    };
    let length = |bytes: &[u8]| (bytes.len() as u32).to_le_bytes();
    match value {
        ParamValue::Null | ParamValue::UntypedNull => add(b'0', &[], &[]),
        ParamValue::Bit(flag) => add(b'b', &[u8::from(*flag)], &[]),
        ParamValue::Integer(number) => add(b'i', &number.to_le_bytes(), &[]),
        ParamValue::Float(number) => add(b'f', &number.to_le_bytes(), &[]),
        ParamValue::Text(text) => add(b't', &length(text.as_bytes()), text.as_bytes()),
        ParamValue::Bytes(bytes) => add(b'x', &length(bytes), bytes),
    }
}

fn unpack(bytes: &mut &[u8]) -> io::Result<ParamValue> {
    Ok(match take(bytes)? {
        [b'0'] => ParamValue::Null,
        [b'b'] => ParamValue::Bit(take(bytes)? == [1]),
        [b'i'] => ParamValue::Integer(i64::from_le_bytes(take(bytes)?)),
        [b'f'] => ParamValue::Float(f64::from_le_bytes(take(bytes)?)),
        [b't'] => {
            ParamValue::Text(String::from_utf8(take_sized(bytes)?).map_err(io::Error::other)?)
        }
        _ => ParamValue::Bytes(take_sized(bytes)?),
    })
}

fn take<const LENGTH: usize>(bytes: &mut &[u8]) -> io::Result<[u8; LENGTH]> {
    let mut taken = [0; LENGTH];
    bytes.read_exact(&mut taken).map(|()| taken)
}

fn take_sized(bytes: &mut &[u8]) -> io::Result<Vec<u8>> {
    let length = u32::from_le_bytes(take(bytes)?) as usize;
    let taken = bytes
        .split_off(..length)
        .ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(taken.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn rows_come_back_from_memory_and_from_disk() {
        let row = |number: u32| {
            vec![
                ParamValue::Null,
                ParamValue::Bit(number.is_multiple_of(2)),
                ParamValue::Integer(-i64::from(number)),
                ParamValue::Float(f64::from(number) / 3.0),
                ParamValue::Text("é".repeat(number as usize % 90)),
                ParamValue::Bytes(vec![7; number as usize % 5]),
            ]
        };
        let mut rows = PackedRows::new(6);
        for number in 0..5_000 {
            rows.push(number, &row(number));
            rows.spill().unwrap();
        }
        assert!(matches!(
            rows.chunks[..],
            [Chunk::Held(_), Chunk::Spilled { .. }, .., Chunk::Held(_)]
        ));
        let expected: Vec<Numbered> = (0..5_000).map(|number| (number, row(number))).collect();
        assert_eq!(rows.first(usize::MAX, |_| true).await.unwrap(), expected);
    }
}
