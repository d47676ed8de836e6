//! `mssql_read_file`

use std::io;
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use crate::call::arguments::{Kind, arguments};
use crate::call::open_file::{self, Opened, Opener};
use crate::call::{Call, Needs, Queueing, Reply, Tool, file_arguments};
use crate::catalog::Column;
use crate::driver::{self, ParamValue};
use crate::error::{Error, Result};
use crate::files::cells::{self, Destination, Target};
use crate::files::folder;
use crate::files::import::{ImportError, Listed, Options, ReadAs, Row, known_extension};
use crate::quirks::Engine;
use crate::sync::off_thread;
use crate::tsql::ObjectName;
use crate::write::bulk::{Problems, new_table};

const DESCRIPTION: &str = "Look at a CSV, JSON Lines or Excel file in the user's folder, as mssql_modify_rows would import \
    it: its sheets, columns, types and first rows. Without `file`, list the folder.";
const LISTED_FILES: usize = 200;
const SHOWN_ROWS: usize = 5;
const SHOWN_CHARACTERS: usize = 200;
const SEVERAL_SHEETS: &str =
    "The workbook has several sheets, and this is the first. An import needs `sheet`.";

arguments! {
    file: Option<String> = Kind::Text,
}

#[derive(Serialize)]
struct Contents {
    file: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sheets: Vec<Listed>,
    read_as: ReadAs,
    /// What an import with the same arguments would refuse.
    problems: Option<String>,
    columns: Vec<Described>,
    row_count: usize,
    rows: Vec<Vec<Value>>,
    create_table: String,
    #[serde(skip)]
    notices: Vec<String>,
}

#[derive(Serialize)]
struct Described {
    name: String,
    #[serde(rename = "type")]
    sql_type: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    masked: bool,
}

#[derive(Serialize)]
struct Entry {
    name: String,
    bytes: u64,
    modified: Option<String>,
}

/// Keeps the first rows, and the problems of all.
struct Look<'a> {
    targets: &'a [Target<'a>],
    rows: Vec<Vec<Value>>,
    problems: Problems,
}

pub fn tool() -> Tool {
    Tool::new("mssql_read_file", DESCRIPTION, run)
        .needing(Needs::Imports)
        .queueing(Queueing::IfTargeted)
        .with_timeout()
        .when_slow(None)
}

async fn run(
    call: Call,
    (arguments, of_file): (Arguments, file_arguments::Arguments),
) -> Result<Reply> {
    let Some(name) = arguments.file else {
        return list(&call).await;
    };
    let options = Options {
        takes_first_sheet: true,
        ..of_file.options()?
    };
    let path = open_file::path_of(&call, &name).await?;
    let contents =
        open_file::with_file(&call, path, move |file| look_at(file, name, &options)).await?;
    Ok(Reply::new(&contents)
        .giving_rows(contents.rows.len() as u64)
        .notices(contents.notices.clone()))
}

fn look_at(file: &Opener, name: String, options: &Options) -> Result<Contents> {
    let Opened { mut sheet, masked } = file.open(options, &|_| false)?;
    let types = cells::infer(&mut sheet).map_err(|error| file.screened(error))?;
    let stem = name.rsplit_once('.').map_or(&*name, |(stem, _)| stem);
    let named: Vec<_> = sheet
        .headings()
        .iter()
        .map(|it| it.name.as_str())
        .zip(&types)
        .collect();
    let table = new_table::design(
        &ObjectName::in_schema("dbo", stem),
        &named,
        &[],
        Engine::default(),
    )?;

    let target = |(slot, column)| Target {
        slot,
        column,
        is_masked: masked[slot],
    };
    let targets: Vec<Target> = table.columns.iter().enumerate().map(target).collect();
    let mut look = Look {
        targets: &targets,
        rows: Vec::new(),
        problems: Problems::default(),
    };
    let converted =
        cells::convert(&mut sheet, &targets, &mut look).map_err(|error| file.screened(error))?;

    let mut notices = converted.notices;
    if options.sheet.is_none() && sheet.sheets.iter().filter(|it| it.could_be_meant()).count() > 1 {
        notices.insert(0, SEVERAL_SHEETS.to_owned());
    }
    for (target, inferred) in targets
        .iter()
        .zip(&types)
        .filter(|(target, _)| !target.is_masked)
    {
        if let Some(text) = &inferred.odd_text {
            let (name, text) = (&target.column.name, crate::text::abbreviate(text, 40));
            notices.push(format!("{name} is text only because of `{text}`. If that stands for no value, give it as `null_text`."));
        }
    }
    let mut sheets = sheet.sheets.clone();
    // Another sheet's first row may be data, under a heading that was not looked for.
    if file.has_masks() {
        sheets.iter_mut().for_each(|listed| listed.headings.clear());
    }
    let described = |(column, &masked): (&Column, &bool)| Described {
        name: column.name.clone(),
        sql_type: column.sql_type.declaration(),
        masked,
    };
    Ok(Contents {
        file: name,
        sheets,
        read_as: converted.read_as,
        problems: look.problems.in_words(),
        columns: table.columns.iter().zip(&masked).map(described).collect(),
        row_count: converted.rows,
        rows: look.rows,
        create_table: new_table::statement(&table),
        notices,
    })
}

impl Destination for Look<'_> {
    fn restart(&mut self) {
        self.rows.clear();
        self.problems = Problems::default();
    }

    fn wants_more(&self) -> bool {
        true
    }

    fn add(
        &mut self,
        row: &Row,
        values: Vec<Result<ParamValue, String>>,
    ) -> Result<(), ImportError> {
        let mut shown = Vec::new();
        for (target, value) in self.targets.iter().zip(values) {
            if self.rows.len() < SHOWN_ROWS {
                let short = |value: driver::Value| json!(value.shortened(SHOWN_CHARACTERS));
                shown.push(match value.clone() {
                    _ if target.is_masked => json!({"masked": true}),
                    Ok(value) => short(value.into()),
                    Err(_) => json!({"unread": short(driver::Value::Text(row.cells[target.slot].to_text()))}),
                });
            }
            self.problems.take(row.number, target.column, value);
        }
        if self.rows.len() < SHOWN_ROWS {
            self.rows.push(shown);
        }
        Ok(())
    }
}

async fn list(call: &Call) -> Result<Reply> {
    let folder = call
        .files_folder()
        .await?
        .ok_or_else(|| Error::internal("There is no folder."))?;
    let mut files = off_thread(move || entries_of(&folder))
        .await
        .map_err(ImportError::from)?;
    files.sort_by(|a, b| (&b.modified, &a.name).cmp(&(&a.modified, &b.name)));
    let has_more = files.len() > LISTED_FILES;
    files.truncate(LISTED_FILES);
    Ok(Reply::new(json!({"files": files}))
        .notice_if(has_more, format!("The latest {LISTED_FILES} are listed.")))
}

/// Only those that could be imported.
fn entries_of(path: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in std::fs::read_dir(path)? {
        let entry = entry?;
        let (Ok(name), Ok(metadata)) = (entry.file_name().into_string(), entry.metadata()) else {
            continue;
        };
        // Excel keeps a lock file beside a workbook that is open.
        let is_importable = known_extension(name.as_ref()).is_some() && !name.starts_with("~$");
        if metadata.is_file() && is_importable && folder::path_in(path, &name).is_ok() {
            let modified = metadata
                .modified()
                .ok()
                .and_then(|time| jiff::Timestamp::try_from(time).ok());
            entries.push(Entry {
                name,
                bytes: metadata.len(),
                modified: modified.map(|time| format!("{time:.0}")),
            });
        }
    }
    Ok(entries)
}
