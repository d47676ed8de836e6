//! One JSON object on each line. Their keys are the columns.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::cell::Cell;
use super::error::{ImportError, MAX_COLUMNS, Result};
use super::header::Header;
use super::line::{Format, Line, Lines, Shape};
use super::options::Options;
use super::read_as::ReadAs;
use super::source::Source;
use super::text::Text;
use crate::json;

pub struct JsonLines {
    source: Source,
    options: Options,
    /// Each key's position, in the order in which they first come.
    positions: HashMap<String, usize>,
}

struct Parser {
    text: Text,
    line_number: u32,
}

impl JsonLines {
    /// It reads the whole file, since any row may bring a new key.
    pub fn open(source: &Source, options: &Options) -> Result<(Self, Header)> {
        let mut parser = Parser::new(source, options)?;
        let (mut names, mut positions) = (Vec::new(), HashMap::new());
        while let Some((row, object)) = parser.next_object()? {
            for (key, _) in object {
                if !positions.contains_key(&key) {
                    positions.insert(key.clone(), names.len());
                    names.push(key);
                }
            }
            if names.len() > MAX_COLUMNS {
                return Err(ImportError::TooWide { row });
            }
        }
        if names.is_empty() {
            return Err(ImportError::Empty);
        }
        let file = Self {
            source: source.clone(),
            options: options.clone(),
            positions,
        };
        Ok((file, Header::of_names(names)))
    }

    fn line_of(&self, number: u32, object: Map<String, Value>) -> Result<Line> {
        let mut line = Line::numbered(number);
        for (key, value) in object {
            let position = self.positions.get(&key).ok_or(ImportError::Changed)?;
            line.put(*position, cell_of(value))?;
        }
        Ok(line)
    }
}

impl Format for JsonLines {
    fn lines(&mut self) -> Result<Lines<'_>> {
        let mut parser = Parser::new(&self.source, &self.options)?;
        let objects = std::iter::from_fn(move || parser.next_object().transpose());
        Ok(Box::new(objects.map(|object| {
            object.and_then(|(number, object)| self.line_of(number, object))
        })))
    }

    fn allows_short_lines(&self) -> bool {
        true
    }

    fn shape(&self) -> Shape {
        Shape::Records
    }

    fn describe(&self, read_as: &mut ReadAs) {
        read_as.encoding = self.options.encoding.map(|encoding| encoding.name());
    }
}

impl Parser {
    fn new(source: &Source, options: &Options) -> Result<Self> {
        Ok(Self {
            text: Text::new(source, options)?,
            line_number: 0,
        })
    }

    /// With the number of its line. Blank lines are passed over.
    fn next_object(&mut self) -> Result<Option<(u32, Map<String, Value>)>> {
        while self.pass_line()? {
            let (row, line) = (self.line_number, self.text.row());
            if self.text.has_reached_fault() {
                return Err(self.text.fault_at(row, 1, &[]));
            }
            if line.trim_ascii().is_empty() {
                continue;
            }
            json::check_size(line).map_err(|_| ImportError::TooWide { row })?;
            let object = serde_json::from_slice(line).map_err(|_| ImportError::NotJson { row })?;
            return Ok(Some((row, object)));
        }
        Ok(None)
    }

    /// It is false at the end of the file.
    fn pass_line(&mut self) -> Result<bool> {
        self.text.start_row();
        self.line_number += 1;
        loop {
            let rest = self.text.peek(1)?;
            let (end, length) = (rest.iter().position(|&byte| byte == b'\n'), rest.len());
            self.text.advance(end.map_or(length, |end| end + 1));
            if end.is_some() || length == 0 {
                return Ok(!self.text.row().is_empty());
            }
        }
    }
}

fn cell_of(value: Value) -> Cell {
    match value {
        Value::Null => Cell::Null,
        Value::String(text) if text.is_empty() => Cell::EmptyText,
        Value::String(text) => Cell::Text(text),
        // An export gives a spatial value so.
        Value::Object(mut pair)
            if pair.len() == 2 && pair.contains_key("as_text") && pair.contains_key("bytes") =>
        {
            cell_of(pair["bytes"].take())
        }
        other => Cell::Text(other.to_string()),
    }
}
