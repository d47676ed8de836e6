//! What a sheet's XML says, and calamine does not give beside a cell's value and style.

use std::io::BufReader;

use quick_xml::events::{BytesStart, Event};

use super::error::{Result, unreadable};
use super::options::Area;
use super::reader::Reader;
use super::source::Source;
use crate::memory::Charge;

pub type Archive = zip::ZipArchive<BufReader<Source>>;

#[derive(Default)]
pub struct Layout {
    /// By a filter, an outline or by hand.
    pub hidden_rows: Vec<u32>,
    /// The position of each cell with a formula, among all the sheet's cells.
    pub formulas: Vec<usize>,
    pub merged: Vec<Area>,
}

impl Layout {
    /// Each of its lists is in order. Also gives the charge for them.
    pub fn of(archive: &mut Archive, sheet: &str, reader: &Reader) -> Result<(Self, Charge)> {
        let mut layout = Self::default();
        let mut memory = reader.reserve(0)?;
        let (mut row, mut cells) = (0_u32, 0_usize);
        let path = path_of(archive, sheet)?;
        for_each_tag(archive, &path, |tag| {
            match tag.local_name().as_ref() {
                "row" => {
                    let number = attribute(tag, "r").and_then(|number| number.parse().ok());
                    row = number.unwrap_or(row.saturating_add(1));
                    if matches!(attribute(tag, "hidden").as_deref(), Some("1" | "true")) {
                        layout.hidden_rows.push(row);
                    }
                }
                "c" => cells += 1,
                // Rules for formatting follow the cells, and have formulas with a prefix of their own.
                "f" if cells > 0 && !tag.name().as_ref().starts_with("xm:") => {
                    layout.formulas.push(cells - 1);
                }
                "mergeCell" => {
                    let area = attribute(tag, "ref").and_then(|reference| Area::parse(&reference));
                    // One cell alone merges nothing.
                    layout
                        .merged
                        .extend(area.filter(|area| area.last_row.is_some()));
                }
                _ => {}
            }
            reader.reserve_up_to(&mut memory, layout.bytes())
        })?;
        layout.hidden_rows.sort_unstable();
        layout.merged.sort_by_key(|range| range.first_row);
        Ok((layout, memory))
    }

    fn bytes(&self) -> usize {
        self.hidden_rows.capacity() * size_of::<u32>()
            + self.formulas.capacity() * size_of::<usize>()
            + self.merged.capacity() * size_of::<Area>()
    }
}

/// The package names its workbook, and the workbook names its sheets.
fn path_of(archive: &mut Archive, sheet: &str) -> Result<String> {
    let is_workbook = |tag: &BytesStart| {
        attribute(tag, "Type").is_some_and(|kind| kind.ends_with("/officeDocument"))
    };
    let workbook = find(archive, "_rels/.rels", "Target", is_workbook)?;
    let workbook = workbook.trim_start_matches('/');
    let (folder, name) = workbook.split_at(workbook.rfind('/').map_or(0, |at| at + 1));
    let id = find(archive, workbook, "id", |tag| {
        tag.local_name().as_ref() == "sheet" && attribute(tag, "name").as_deref() == Some(sheet)
    })?;
    let target = find(
        archive,
        &format!("{folder}_rels/{name}.rels"),
        "Target",
        |tag| attribute(tag, "Id").as_ref() == Some(&id),
    )?;
    Ok(match target.strip_prefix('/') {
        Some(path) => path.to_owned(),
        None => format!("{folder}{target}"),
    })
}

/// An attribute of the first tag that fits.
fn find(
    archive: &mut Archive,
    path: &str,
    name: &str,
    fits: impl Fn(&BytesStart) -> bool,
) -> Result<String> {
    let mut found = None;
    for_each_tag(archive, path, |tag| {
        if found.is_none() && fits(tag) {
            found = attribute(tag, name);
        }
        Ok(())
    })?;
    found.ok_or_else(|| unreadable(format!("{path} does not lead to its sheet")))
}

fn for_each_tag(
    archive: &mut Archive,
    path: &str,
    mut visit: impl FnMut(&BytesStart) -> Result<()>,
) -> Result<()> {
    let count = archive.len();
    // The names of a workbook's parts have no letter case, and some programs write backslashes.
    let has_path = |position: &usize| {
        let part = archive.by_index_raw(*position);
        part.is_ok_and(|part| {
            part.name()
                .is_ok_and(|name| name.replace('\\', "/").eq_ignore_ascii_case(path))
        })
    };
    let position = (0..count).find(has_path);
    let position = position.ok_or_else(|| unreadable(format!("it has no {path}")))?;
    let part = archive.by_index(position).map_err(unreadable)?;
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(part));
    reader.config_mut().check_end_names = false;
    let mut buffer = Vec::new();
    loop {
        match reader.read_event_into(&mut buffer).map_err(unreadable)? {
            Event::Start(tag) | Event::Empty(tag) => visit(&tag)?,
            Event::Eof => return Ok(()),
            _ => {}
        }
        buffer.clear();
    }
}

fn attribute(tag: &BytesStart, name: &str) -> Option<String> {
    let mut attributes = tag.attributes();
    let mut all = attributes
        .with_checks(false)
        .map_while(|attribute| attribute.ok());
    let found = all.find(|attribute| attribute.key.local_name().as_ref() == name)?;
    Some(quick_xml::escape::unescape(&found.value).ok()?.into_owned())
}
