//! One streaming pass over a text before any tree is built from it.
//!
//! The pass refuses text that is past a limit, and cuts out each top-level element. The tree parser
//! takes only one well-formed document, but a batch's plans come one after another, and a pasted
//! plan often has other text around it.

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::error::XmlError;
use super::limits::{MAX_ATTRIBUTES, MAX_BYTES, MAX_DEPTH, MAX_NAMESPACES};

/// The text of each top-level element, ready for the tree parser. The text is already decoded, so
/// its XML declaration is left out, with whatever encoding that names.
pub fn top_level_elements(xml: &str) -> Result<Vec<&str>, XmlError> {
    if xml.len() > MAX_BYTES {
        return Err(XmlError::TooLarge);
    }
    // The reader would skip a byte order mark, and leave it out of the positions that it reports.
    let xml = xml.trim_start_matches('\u{feff}');
    let mut reader = Reader::from_str(xml);
    let mut elements = Vec::new();
    // For each open element, how many namespaces are in scope inside it.
    let mut open: Vec<usize> = Vec::new();
    loop {
        let start = reader.buffer_position() as usize;
        let event = reader.read_event().map_err(|error| XmlError::BadMarkup {
            cause: root_cause(&error),
            offset: reader.error_position(),
        })?;
        let end = reader.buffer_position() as usize;
        let inherited = open.last().copied().unwrap_or(0);
        match event {
            Event::Start(_) if open.len() == MAX_DEPTH => return Err(XmlError::TooDeep),
            Event::Start(tag) => {
                if open.is_empty() {
                    elements.push(start..end);
                }
                open.push(check_tag(&tag, inherited)?);
            }
            Event::Empty(tag) => {
                if open.is_empty() {
                    elements.push(start..end);
                }
                check_tag(&tag, inherited)?;
            }
            Event::End(_) => {
                open.pop();
                if let Some(element) = elements.last_mut() {
                    element.end = end;
                }
            }
            Event::DocType(_) => return Err(XmlError::Doctype),
            Event::Eof => break,
            _ => {}
        }
    }
    if elements.is_empty() {
        return Err(XmlError::NotXml);
    }
    if !open.is_empty() {
        return Err(XmlError::Unclosed);
    }
    Ok(elements.into_iter().map(|range| &xml[range]).collect())
}

/// Applies the limits to one tag, and returns how many namespaces are in scope inside it.
fn check_tag(tag: &BytesStart, inherited_namespaces: usize) -> Result<usize, XmlError> {
    // Most tags are too short to hold too many attributes, each of which takes four bytes or more.
    let attributes = tag.attributes_raw();
    if attributes.len() <= 4 * MAX_ATTRIBUTES && !attributes.contains("xmlns") {
        return Ok(inherited_namespaces);
    }
    let mut namespaces = inherited_namespaces;
    for (position, attribute) in tag.attributes().with_checks(false).enumerate() {
        if position == MAX_ATTRIBUTES {
            return Err(XmlError::TooManyAttributes);
        }
        // A malformed attribute is left for the tree parser to report.
        if attribute.is_ok_and(|attribute| attribute.key.as_namespace_binding().is_some()) {
            namespaces += 1;
        }
    }
    if namespaces > MAX_NAMESPACES {
        return Err(XmlError::TooManyNamespaces);
    }
    Ok(namespaces)
}

/// Puts U+FFFD in place of each character that XML forbids, whether it is written as itself or as
/// a reference. A plan quotes its query, and a query's strings can hold any character.
pub fn without_illegal_characters(xml: &str) -> String {
    let mut out = String::new();
    let mut copied = 0;
    for (at, &byte) in xml.as_bytes().iter().enumerate() {
        let (character, length) = match byte {
            b'&' => match character_reference(&xml[at..]) {
                Some(reference) => reference,
                None => continue,
            },
            // U+FFFE and U+FFFF start with 0xEF.
            0..0x20 | 0xEF => match xml[at..].chars().next() {
                Some(character) => (character, character.len_utf8()),
                None => continue,
            },
            _ => continue,
        };
        let is_legal = matches!(character, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
        if !is_legal {
            out.push_str(&xml[copied..at]);
            out.push(char::REPLACEMENT_CHARACTER);
            copied = at + length;
        }
    }
    out + &xml[copied..]
}

/// The character that a leading `&#1;` or `&#x1;` stands for, and the length of that reference.
fn character_reference(text: &str) -> Option<(char, usize)> {
    let rest = text.strip_prefix("&#")?;
    let (number, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric())?);
    let after = after.strip_prefix(';')?;
    let code = match number.strip_prefix('x') {
        Some(hexadecimal) => u32::from_str_radix(hexadecimal, 16),
        None => number.parse(),
    };
    Some((char::from_u32(code.ok()?)?, text.len() - after.len()))
}

fn root_cause(error: &dyn std::error::Error) -> String {
    match error.source() {
        Some(source) => root_cause(source),
        None => error.to_string(),
    }
}
