//! Texts that wait on disk to be read again in the same order.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;

use super::draft::{Draft, Writer};
use super::options::Options;
use crate::files::error::Result;

/// It is compressed, so that the limit on the size of a workbook can hold for it too.
pub struct Spool {
    out: BufWriter<DeflateEncoder<Writer>>,
    draft: Draft,
}

pub struct Replay {
    source: BufReader<DeflateDecoder<File>>,
    text: Vec<u8>,
}

impl Spool {
    pub fn new(options: &Options) -> Result<Self> {
        let draft = Draft::scratch(options)?;
        let encoder = DeflateEncoder::new(draft.writer(), Compression::fast());
        Ok(Self {
            out: BufWriter::new(encoder),
            draft,
        })
    }

    pub fn add(&mut self, text: &[u8]) -> Result<()> {
        let length = text.len() as u32;
        self.out
            .write_all(&length.to_le_bytes())
            .and_then(|()| self.out.write_all(text))
            .map_err(|error| self.draft.explain(error.into()))
    }

    pub fn replay(self) -> Result<Replay> {
        let Self { out, draft } = self;
        let encoder = out.into_inner().map_err(|failure| failure.into_error());
        encoder
            .and_then(DeflateEncoder::finish)
            .map_err(|error| draft.explain(error.into()))?;
        Ok(Replay {
            source: BufReader::new(DeflateDecoder::new(draft.into_reader()?)),
            text: Vec::new(),
        })
    }
}

impl Replay {
    pub fn next_text(&mut self) -> Result<&str> {
        let mut length = [0; 4];
        self.source.read_exact(&mut length)?;
        self.text.resize(u32::from_le_bytes(length) as usize, 0);
        self.source.read_exact(&mut self.text)?;
        Ok(str::from_utf8(&self.text).map_err(std::io::Error::other)?)
    }
}
