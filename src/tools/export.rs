//! `mssql_export`

use serde::Serialize;
use tokio::time::timeout_at;

use crate::call::arguments::{Kind, arguments};
use crate::call::notes::Notes;
use crate::call::open_file;
use crate::call::{Call, Needs, Params, Reply, Tool, check, masked_notice, mend};
use crate::db::{Database, review, rows};
use crate::driver::{Column, Limits, Sink, Value, Warning};
use crate::error::{Error, Result};
use crate::files::{Destination, Export, Exported, Format, Options, TextColumn};
use crate::warnings;

const DESCRIPTION: &str = "Write all the rows of read-only T-SQL to a file for the user, without \
    returning them. The name's ending picks the format.";
pub(super) const OVER_HTTP: &str = "The file is on the machine that runs this server, and is not served over \
    HTTP. Only someone who can read that folder can fetch it.";

arguments! {
    query: String = Kind::LongText,
    /// Values for @p1, @p2, … or for each ?
    params: Params = Kind::Params,
    /// A plain name that ends in .csv, .jsonl or .xlsx
    file: String = Kind::Text,
    /// In .xlsx, a name for each result set
    sheets: Vec<String> = Kind::Texts,
    overwrite: bool = Kind::Flag,
    /// In CSV, put no ' before text that a spreadsheet would run as a formula
    raw: bool = Kind::Flag,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [Warning],
    path: String,
    row_count: u64,
    bytes: u64,
    result_sets: Option<usize>,
    escaped_cells: Option<u64>,
    columns: &'a [Column],
    rows: &'a [Vec<Value>],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    messages: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    masked: &'a [String],
    #[serde(flatten)]
    notes: &'a Notes,
}

pub struct Outcome {
    pub file: Exported,
    pub messages: Vec<String>,
    pub warnings: Vec<Warning>,
    format: Format,
    notes: Notes,
    masked: Vec<String>,
    mask_notes: Vec<String>,
    /// The one that was open when the script ended.
    database: Database,
}

pub fn tool() -> Tool {
    Tool::new("mssql_export", DESCRIPTION, run)
        .needing(Needs::FilesFolder)
        .with_long_work()
        .running_callers_sql()
        .when_slow(Some(
            "No file was written. mssql_explain_query shows why a query is slow.",
        ))
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let settings = &call.snapshot.settings;
    let path = open_file::path_of(&call, arguments.file.trim()).await?;
    let options = Options {
        format: Format::of(&path)?,
        destination: Destination::File {
            path: path.clone(),
            may_overwrite: arguments.overwrite,
        },
        is_raw: arguments.raw,
        max_bytes: settings.max_export_bytes,
        sheets: arguments.sheets,
    };
    let outcome = write(
        &call,
        call.database()?,
        &arguments.query,
        &arguments.params,
        options,
    )
    .await?;

    let file = &outcome.file;
    let body = Body {
        path: path.display().to_string(),
        row_count: file.rows,
        bytes: file.bytes,
        result_sets: (file.result_sets > 1).then_some(file.result_sets),
        escaped_cells: (file.escaped_cells > 0).then_some(file.escaped_cells),
        columns: &file.columns,
        rows: &file.first_rows,
        messages: &outcome.messages,
        masked: &outcome.masked,
        warnings: &outcome.warnings,
        notes: &outcome.notes,
    };
    Ok(Reply::about(&outcome.database, body)
        .giving_rows(file.rows)
        .notice_if(settings.http.is_some(), OVER_HTTP)
        .notices(outcome.notices()))
}

pub async fn write(
    call: &Call,
    database: &Database,
    text: &str,
    params: &Params,
    options: Options,
) -> Result<Outcome> {
    let read = check::read(database, text).await?;
    let params = params.typed(read.placeholders())?;
    let format = options.format;
    let progress = call.client.progress.clone();
    let report = move |rows| progress.report(format!("{rows} rows so far."));
    let starting = timeout_at(
        database.deadline(),
        Export::start(options, call.memory(), report),
    );
    let mut export = starting.await.map_err(|_| database.timed_out())??;

    match rows::read_into(
        database,
        rows::Want::Rows,
        &read,
        &params,
        Limits::WHOLE,
        &mut export,
    )
    .await
    {
        // Reading stops early for a file that has failed, which then says why.
        Ok(remarks) if remarks.stopped_early && export.wants_more() => {
            export.abandon().await;
            Err(Error::invalid(
                "Only a part of the result could be read exactly. No file was written.",
                "Cast its text columns to nvarchar(max), and its money to decimal(19,4).",
            ))
        }
        Ok(mut remarks) => {
            let file = export.finish().await?;
            let outcome = match file.rows {
                0 => warnings::Outcome::Empty,
                _ => warnings::Outcome::Rows,
            };
            let outcomes = vec![outcome; file.result_sets];
            remarks
                .warnings
                .extend(review(database, &read, &params, outcomes).await);
            Ok(Outcome {
                file,
                format,
                messages: remarks.messages,
                warnings: remarks.warnings,
                notes: Notes::on(&call.snapshot.settings.knowledge, &read),
                masked: remarks.masked,
                mask_notes: remarks.mask_notes,
                database: rows::last_database(database, &read)?,
            })
        }
        Err(error) => {
            export.abandon().await;
            Err(mend::read_error(database, error, text, &read).await)
        }
    }
}

impl Outcome {
    pub fn notices(&self) -> Vec<String> {
        let Exported {
            escaped_cells,
            doubtful_texts,
            ..
        } = self.file;
        let mut notices = Vec::from_iter(masked_notice(&self.masked));
        notices.extend(self.mask_notes.iter().cloned());
        if escaped_cells > 0 {
            notices.push(format!(
                "Cells that got an apostrophe before =, +, - or @, at their start or after a semicolon, tab \
                 or line break, so that a spreadsheet will not run them: {escaped_cells}. \
                 `raw` turns that off, and .xlsx needs none. An import takes them off with `unescape`."
            ));
        }
        for TextColumn { sheet, name, cause } in &self.file.text_columns {
            notices.push(format!(
                "Column {name} of {sheet} is text, so Excel will not calculate with it: {cause}"
            ));
        }
        if doubtful_texts > 0 {
            notices.push(format!(
                "Texts that hold U+FFFD, which may stand for half a character: {doubtful_texts}. \
                 Cast them to varbinary for their bytes."
            ));
        }
        notices.extend(self.what_an_import_would_miss());
        notices
    }

    fn what_an_import_would_miss(&self) -> Vec<String> {
        let Exported {
            empty_texts,
            blank_rows,
            columns,
            ..
        } = &self.file;
        let is_workbook = self.format == Format::Xlsx;
        let mut notices = Vec::new();
        if is_workbook && *empty_texts > 0 {
            notices.push(format!("Empty texts, which a workbook cannot tell from NULL: {empty_texts}. .jsonl and .csv can."));
        }
        if *blank_rows > 0 && (is_workbook || self.format == Format::Csv) {
            let remedy = if is_workbook {
                "An import skips them, and .jsonl keeps them"
            } else {
                "An import keeps them only with `unescape`"
            };
            notices.push(format!(
                "Rows of nothing but NULLs and spaces: {blank_rows}. {remedy}."
            ));
        }
        if let Some(variant) = columns
            .iter()
            .find(|it| it.type_name == "sql_variant" && self.format != Format::Table)
        {
            notices.push(format!(
                "{} is a sql_variant. The file has its values, and not their types.",
                variant.name
            ));
        }
        notices
    }
}
