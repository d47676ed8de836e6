//! A file's rows for a table. Past the row cap they are only counted.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::column_names::ColumnNames;
use super::given::GivenRows;
use super::mapping::{Mapped, Mapping};
use super::new_table;
use super::plan::Plan;
use crate::call::open_file::{Opened, Opener, with_file};
use crate::call::{Call, Progress};
use crate::catalog::Writable;
use crate::config::Privacy;
use crate::driver::ParamValue;
use crate::error::{Code, Error, Result};
use crate::files::cells::{self, Destination, Inferred, Target};
use crate::files::import::{ImportError, MAX_VALUE_BYTES, Options, ReadAs, Row};
use crate::identity::Digest;
use crate::privacy::Purpose;
use crate::quirks::Engine;
use crate::tsql::ObjectName;
use crate::write::target::Target as WriteTarget;

const REPORT_EVERY: Duration = Duration::from_secs(1);

pub struct Import {
    pub path: PathBuf,
    pub options: Options,
    pub mapping: Mapping,
    pub table: Table,
    /// It is `None` for an insert, and empty for an upsert on the table's own key.
    pub key: Option<Vec<String>>,
}

pub enum Table {
    Existing(Box<Writable>),
    New {
        name: ObjectName,
        primary_key: Vec<String>,
        engine: Engine,
        rules: Box<Privacy>,
    },
}

/// What is known of a file beside its rows.
pub struct Origin {
    pub name: String,
    /// Of its bytes, and of the rows that were made of them.
    pub digest: Digest,
    pub read_as: ReadAs,
    pub notices: Vec<String>,
    /// For each given column, whether its values must not be shown.
    pub masked: Vec<bool>,
    pub is_for_new_table: bool,
}

enum Contents {
    Rows(Box<(GivenRows, Origin)>),
    OverCap { rows: usize },
}

/// Keeps the rows while they are not too many.
struct Keeper {
    given: GivenRows,
    empty: Plan,
    cap: u64,
    progress: Progress,
    last_report: Instant,
}

pub async fn read_file(call: &Call, import: Import) -> Result<(GivenRows, Origin)> {
    // The cap counts only the rows that an upsert changes.
    let cap = match import.key {
        Some(_) => u64::MAX,
        None => call.database()?.policy().max_confirmed_rows,
    };
    let progress = call.client.progress.clone();
    match with_file(call, import.path.clone(), move |file| {
        read(file, import, cap, progress)
    })
    .await?
    {
        Contents::Rows(both) => Ok(*both),
        Contents::OverCap { rows } => {
            let target = WriteTarget::of(call, &[], Purpose::Change).await?;
            Err(target.over_cap(&rows.to_string()))
        }
    }
}

fn read(file: &Opener, import: Import, cap: u64, progress: Progress) -> Result<Contents> {
    let is_for_new_table = matches!(import.table, Table::New { .. });
    let (Opened { mut sheet, masked }, table, positions) = open(file, &import)?;
    let (mut targets, mut columns, mut skipped, mut notices) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (slot, position) in positions.into_iter().enumerate() {
        match position.map(|at| (at, &table.columns[at])) {
            Some((at, column)) if table.is_stored(column) => {
                let is_masked = masked[slot] || column.mask.is_some();
                targets.push(Target {
                    slot,
                    column,
                    is_masked,
                });
                columns.push(at);
                continue;
            }
            Some((_, column)) => notices.push(format!(
                "The server fills in {}, so the file's values for it were skipped.",
                column.name
            )),
            None => {}
        }
        skipped.push(sheet.headings()[slot].name.clone());
    }
    let empty =
        Plan::new(table.clone(), columns, import.key.as_deref())?.with_defaults_for_blanks();
    let mut keeper = Keeper {
        given: GivenRows::new(empty.clone()),
        empty,
        cap,
        progress,
        last_report: Instant::now(),
    };
    let converted =
        cells::convert(&mut sheet, &targets, &mut keeper).map_err(|error| file.screened(error))?;
    if converted.rows as u64 > cap {
        return Ok(Contents::OverCap {
            rows: converted.rows,
        });
    }

    let (given, mut read_as) = (keeper.given, converted.read_as);
    if !skipped.is_empty() {
        read_as
            .skipped
            .push(format!("columns: {}", skipped.join(", ")));
    }
    let defaulted = given.plan.defaulted().into_iter();
    read_as
        .values
        .extend(defaulted.map(|name| format!("{name}: a blank gives a new row the default")));
    notices.extend(converted.notices);
    let origin = Origin {
        name: import
            .path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        digest: Digest::of(&(sheet.close()?, given.rows.digest())),
        masked: targets.iter().map(|target| target.is_masked).collect(),
        read_as,
        notices,
        is_for_new_table,
    };
    Ok(Contents::Rows(Box::new((given, origin))))
}

/// Also gives the table, and for each heading the position of its column there.
fn open(file: &Opener, import: &Import) -> Result<(Opened, Writable, Vec<Option<usize>>)> {
    let mapping = &import.mapping;
    let options = Options {
        positions: mapping.positions(),
        ..import.options.clone()
    };
    match &import.table {
        Table::Existing(table) => {
            let names = ColumnNames::of(table);
            let opened = file.open(&options, &|name| {
                names.position(name).is_some() || mapping.mentions(name)
            })?;
            let positions = mapping.resolve(&opened.sheet, table)?;
            for (slot, heading) in opened.sheet.headings().iter().enumerate() {
                let is_renamed = |at: usize| {
                    names.position(&heading.name) != Some(at) && table.columns[at].mask.is_none()
                };
                if opened.masked[slot] && positions[slot].is_some_and(is_renamed) {
                    return Err(would_unmask(&heading.name));
                }
            }
            Ok((opened, (**table).clone(), positions))
        }
        Table::New {
            name,
            primary_key,
            engine,
            rules,
        } => {
            // It is read as `mssql_read_file` reads it, so no name may steer the search for its header.
            let mut opened = file.open(&options, &|_| false)?;
            let types = cells::infer(&mut opened.sheet).map_err(|error| file.screened(error))?;
            let headings = opened.sheet.headings();
            let (mut columns, mut positions): (Vec<(&str, &Inferred)>, _) =
                (Vec::new(), Vec::new());
            for (slot, mapped) in mapping.apply(headings)?.into_iter().enumerate() {
                let column = match mapped {
                    Mapped::Skipped => {
                        positions.push(None);
                        continue;
                    }
                    Mapped::To(column) => column,
                    Mapped::NotMentioned => &headings[slot].name,
                };
                let schema = name.schema.as_deref().unwrap_or("dbo");
                if opened.masked[slot] && rules.mask_of(schema, &name.name, column).is_none() {
                    return Err(would_unmask(&headings[slot].name));
                }
                positions.push(Some(columns.len()));
                columns.push((column, &types[slot]));
            }
            let table = new_table::design(name, &columns, primary_key, *engine)?;
            Ok((opened, table, positions))
        }
    }
}

fn would_unmask(heading: &str) -> Error {
    Error::new(
        Code::QueryRefused,
        format!("The heading {heading} matches a mask, and its column would not be masked."),
        format!(r#"Skip it with `columns`, as {{"{heading}": ""}}."#),
    )
}

impl Destination for Keeper {
    fn restart(&mut self) {
        self.given = GivenRows::new(self.empty.clone());
    }

    fn wants_more(&self) -> bool {
        self.given.rows.count() as u64 <= self.cap
    }

    fn add(
        &mut self,
        row: &Row,
        values: Vec<Result<ParamValue, String>>,
    ) -> Result<(), ImportError> {
        self.given.add(row.number, values);
        let rows = &mut self.given.rows;
        if rows.bytes() > MAX_VALUE_BYTES {
            return Err(ImportError::TooLarge);
        }
        if rows.count().is_multiple_of(1_024) && self.last_report.elapsed() >= REPORT_EVERY {
            self.last_report = Instant::now();
            self.progress.report(format!("{} rows read.", rows.count()));
        }
        rows.spill().map_err(ImportError::Spill)
    }
}
