//! A text file as UTF-8, of which only the current row and a little of what follows are in memory.

use std::io::Read;

use encoding_rs::{Decoder, DecoderResult, UTF_8};

use super::error::{ImportError, Result};
use super::options::Options;
use super::source::Source;
use crate::memory::Charge;

const CHUNK_BYTES: usize = 32 << 10;
/// A row is held here, where its field is unquoted, and in its cells. Each of these may have room to spare.
const COPIES: usize = 4;
/// DOS programs end a file with it.
const CONTROL_Z: char = '\x1a';

pub struct Text {
    source: Source,
    decoder: Decoder,
    chunk: Vec<u8>,
    decoded: String,
    row_start: usize,
    position: usize,
    has_ended: bool,
    /// Whether the text ends early, in U+FFFD, at bytes that its encoding does not have.
    has_fault: bool,
    /// Otherwise a NUL shows that the file is UTF-16 with no byte order mark, or not text.
    allows_nul: bool,
    memory: Charge,
}

impl Text {
    pub fn new(source: &Source, options: &Options) -> Result<Self> {
        Ok(Self {
            source: source.clone(),
            decoder: options.encoding.unwrap_or(UTF_8).new_decoder(),
            chunk: vec![0; CHUNK_BYTES],
            decoded: String::new(),
            row_start: 0,
            position: 0,
            has_ended: false,
            has_fault: false,
            allows_nul: options.encoding.is_some() || options.is_export == Some(true),
            memory: source.reader.reserve(CHUNK_BYTES)?,
        })
    }

    /// What comes next: at least `bytes` of it, unless the file ends before that.
    pub fn peek(&mut self, bytes: usize) -> Result<&[u8]> {
        while self.decoded.len() - self.position < bytes && !self.has_ended {
            self.decode_chunk()?;
        }
        Ok(&self.decoded.as_bytes()[self.position..])
    }

    pub fn advance(&mut self, bytes: usize) {
        self.position += bytes;
    }

    /// Passes the byte if it comes next, and says whether it did.
    pub fn skip(&mut self, byte: u8) -> Result<bool> {
        let is_next = self.peek(1)?.first() == Some(&byte);
        if is_next {
            self.advance(1);
        }
        Ok(is_next)
    }

    pub fn encoding(&self) -> &'static str {
        self.decoder.encoding().name()
    }

    pub fn has_reached_fault(&self) -> bool {
        self.has_fault && self.position == self.decoded.len()
    }

    /// `passed` is the value that ends there.
    pub fn fault_at(&self, row: u32, column: usize, passed: &[u8]) -> ImportError {
        ImportError::NotInEncoding {
            encoding: self.encoding(),
            row,
            column,
            text: Some(String::from_utf8_lossy(passed).into_owned()),
        }
    }

    pub fn start_row(&mut self) {
        self.row_start = self.position;
    }

    /// All that was passed since `start_row`.
    pub fn row(&self) -> &[u8] {
        &self.decoded.as_bytes()[self.row_start..self.position]
    }

    fn decode_chunk(&mut self) -> Result<()> {
        self.decoded.drain(..self.row_start);
        self.position -= self.row_start;
        self.row_start = 0;

        let length = self.source.read(&mut self.chunk)?;
        self.has_ended = length == 0;
        let most = self
            .decoder
            .max_utf8_buffer_length_without_replacement(length);
        let most = most.expect("a chunk is small");
        let kept = self.decoded.len();
        self.source
            .reader
            .reserve_up_to(&mut self.memory, COPIES * (kept + length))?;
        self.decoded.reserve(most);
        let (result, _) = self.decoder.decode_to_string_without_replacement(
            &self.chunk[..length],
            &mut self.decoded,
            self.has_ended,
        );
        let nul = self.decoded[kept..].find('\0').filter(|_| !self.allows_nul);
        if result != DecoderResult::InputEmpty || nul.is_some() {
            self.decoded
                .truncate(nul.map_or(self.decoded.len(), |at| kept + at));
            self.decoded.push(char::REPLACEMENT_CHARACTER);
            (self.has_ended, self.has_fault) = (true, true);
        } else if self.source.is_at_end() && self.decoded[kept..].ends_with(CONTROL_Z) {
            self.decoded.pop();
        }
        Ok(())
    }
}
