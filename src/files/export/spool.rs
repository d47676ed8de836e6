//! Texts that wait on disk to be read again in the same order.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;

use super::draft::{Draft, Writer};
use super::options::Options;
use crate::files::error::Result;

/// It follows each text. No UTF-8 has this byte.
const END: u8 = 0xFF;
/// Each call of the compressor has a fixed cost.
const BUFFER_BYTES: usize = 128 << 10;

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
        let draft = Draft::scratch(&options.destination, options.max_bytes)?;
        let encoder = DeflateEncoder::new(draft.writer(), Compression::fast());
        Ok(Self {
            out: BufWriter::with_capacity(BUFFER_BYTES, encoder),
            draft,
        })
    }

    pub fn add(&mut self, text: &[u8]) -> Result<()> {
        self.out
            .write_all(text)
            .and_then(|()| self.out.write_all(&[END]))
            .map_err(|error| self.draft.explain(error.into()))
    }

    pub fn replay(self) -> Result<Replay> {
        let Self { out, draft } = self;
        let encoder = out.into_inner().map_err(|failure| failure.into_error());
        encoder
            .and_then(DeflateEncoder::finish)
            .map_err(|error| draft.explain(error.into()))?;
        Ok(Replay {
            source: BufReader::with_capacity(
                BUFFER_BYTES,
                DeflateDecoder::new(draft.into_reader()?),
            ),
            text: Vec::new(),
        })
    }
}

impl Replay {
    pub fn next_text(&mut self) -> Result<&str> {
        self.text.clear();
        self.source.read_until(END, &mut self.text)?;
        let text = self
            .text
            .strip_suffix(&[END])
            .ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?;
        Ok(str::from_utf8(text).map_err(io::Error::other)?)
    }
}
