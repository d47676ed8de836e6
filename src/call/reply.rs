//! What a tool has to say, before it is cut into pages.

use std::sync::Arc;
use std::time::Duration;

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::json_row::encode_with_rows;
use crate::catalog::{Gaps, Object};
use crate::db::Database;
use crate::driver::{Column, Output, Value, Warning};
use crate::error::OfJob;
use crate::json;

pub(super) const CUT_VALUES: &str = "A value with \"cut\":true is only its start. Where it has a `cursor`, \
    mssql_next_page gives the rest.";
pub const INEXACT_VALUES: &str = "A value with \"inexact\":true may differ from what is stored: large money in its last \
    digits (cast it to decimal), or text where it has U+FFFD (cast it to varbinary).";

pub enum Reply {
    Document(Document),
    /// A page that is already made.
    Verbatim(String),
    Question(Question),
}

pub struct Document {
    /// Stands before everything else, even a notice.
    pub(super) committed: Option<bool>,
    pub(super) notices: Vec<String>,
    /// How many of the users' rows it gives, for the audit log.
    rows: Option<u64>,
    /// A JSON object.
    pub(super) body: String,
}

pub struct Question {
    /// Our own words, with no name or value in them.
    pub heading: &'static str,
    /// What is to be approved. It must be shown exactly as it is.
    pub details: String,
    /// To come back with the answer.
    pub state: String,
}

/// Which database a reply is about.
#[derive(serde::Serialize)]
pub struct Place {
    connection: String,
    database: Option<Arc<str>>,
}

/// The first result set in place, the others under `more_results`, and the server's messages.
#[derive(serde::Serialize)]
pub struct Rows<'a, R = Vec<Value>> {
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [Warning],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    columns: &'a [Column],
    rows: &'a [R],
    row_count: usize,
    truncated: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    more_results: Vec<LaterSet<'a, R>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    messages: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    masked: &'a [String],
}

#[derive(serde::Serialize)]
struct LaterSet<'a, R> {
    result: usize,
    row_count: usize,
    truncated: bool,
    columns: &'a [Column],
    rows: &'a [R],
}

#[derive(serde::Serialize)]
struct Placed<T> {
    #[serde(flatten)]
    place: Place,
    #[serde(flatten)]
    body: T,
}

#[derive(serde::Serialize)]
struct TableRows<'a> {
    table: String,
    #[serde(flatten)]
    rows: Rows<'a>,
}

/// To be flattened into a reply, which then has `unavailable` if anything was.
impl Serialize for Gaps {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if !self.0.is_empty() {
            map.serialize_entry("unavailable", &self.0)?;
        }
        map.end()
    }
}

impl Reply {
    /// `body` is a struct. Those of its own fields that are null are left out.
    pub fn new(body: impl Serialize) -> Self {
        Self::Document(Document {
            committed: None,
            notices: Vec::new(),
            rows: None,
            body: encode_with_rows(&body),
        })
    }

    /// The same, after the names of the connection and the database.
    pub fn about(database: &Database, body: impl Serialize) -> Self {
        Self::new(Placed {
            place: Place::of(database),
            body,
        })
    }

    /// A job's stored reply, after how the job stands. A reply with `seconds` of its own keeps them.
    pub(super) fn of_job(job: &OfJob, committed: Option<bool>, body: &str) -> Self {
        let OfJob {
            job,
            state,
            seconds,
        } = job;
        let has_seconds = json::has_field(body, "seconds");
        let key = if has_seconds {
            "job_seconds"
        } else {
            "seconds"
        };
        Self::Document(Document {
            committed,
            notices: Vec::new(),
            rows: None,
            body: format!(
                r#"{{"job":"{job}","state":"{state}","{key}":{seconds},{}"#,
                &body[1..]
            ),
        })
    }

    pub fn rows_of_table(database: &Database, table: &Object, output: &Output) -> Self {
        let body = TableRows {
            table: table.full_name().to_string(),
            rows: Rows::of(output),
        };
        Self::about(database, body)
            .giving_rows(Rows::count(output))
            .notices(Rows::notices(output))
    }

    pub fn committed(mut self, committed: bool) -> Self {
        if let Self::Document(document) = &mut self {
            document.committed = Some(committed);
        }
        self
    }

    pub fn giving_rows(mut self, rows: u64) -> Self {
        if let Self::Document(document) = &mut self {
            document.rows = Some(rows);
        }
        self
    }

    pub(super) fn rows(&self) -> Option<u64> {
        match self {
            Self::Document(document) => document.rows,
            Self::Verbatim(_) | Self::Question(_) => None,
        }
    }

    pub fn notice(self, text: impl Into<String>) -> Self {
        self.notices([text.into()])
    }

    pub fn notice_if(self, applies: bool, text: impl Into<String>) -> Self {
        if applies { self.notice(text) } else { self }
    }

    pub fn notices(mut self, texts: impl IntoIterator<Item = String>) -> Self {
        if let Self::Document(document) = &mut self {
            document.notices.extend(texts);
        }
        self
    }
}

impl Place {
    pub fn of(database: &Database) -> Self {
        Self {
            connection: database.connection_name().to_owned(),
            database: database.name(),
        }
    }

    /// For the top of a view, whose figures were read `age` ago.
    pub fn in_words(&self, age: Duration) -> String {
        let time = (jiff::Timestamp::now() - age).strftime("%Y-%m-%d %H:%M UTC");
        match &self.database {
            Some(database) => format!("{database} on {} · {time}", self.connection),
            None => format!("{} · {time}", self.connection),
        }
    }
}

impl<'a, R> Rows<'a, R> {
    pub fn of(output: &'a Output<R>) -> Self {
        let first = output.sets.first();
        let later = output
            .sets
            .iter()
            .zip(1..)
            .skip(1)
            .map(|(set, result)| LaterSet {
                result,
                row_count: set.rows.len(),
                truncated: set.truncated,
                columns: &set.columns,
                rows: &set.rows,
            });
        Self {
            warnings: &output.remarks.warnings,
            columns: first.map_or(&[], |set| &set.columns),
            rows: first.map_or(&[], |set| &set.rows),
            row_count: first.map_or(0, |set| set.rows.len()),
            truncated: first.is_some_and(|set| set.truncated),
            more_results: later.collect(),
            messages: &output.remarks.messages,
            masked: &output.remarks.masked,
        }
    }

    pub fn count(output: &Output<R>) -> u64 {
        output.sets.iter().map(|set| set.rows.len() as u64).sum()
    }

    /// What a reader must know before trusting these rows.
    pub fn notices(output: &Output<R>) -> Vec<String> {
        let is_truncated = output.sets.iter().any(|set| set.truncated);
        let notices = [
            (
                is_truncated,
                "The query has more rows than were kept. Filter or aggregate them in SQL.",
            ),
            (
                output.remarks.stopped_early,
                "Any later result sets were not read.",
            ),
            (output.remarks.has_cut_values, CUT_VALUES),
            (output.remarks.has_inexact_values, INEXACT_VALUES),
        ];
        let applicable = notices.into_iter().filter(|(applies, _)| *applies);
        let notices = applicable.map(|(_, text)| text.to_owned());
        notices
            .chain(masked_notice(&output.remarks.masked))
            .chain(output.remarks.mask_notes.iter().cloned())
            .collect()
    }
}

pub fn masked_notice(masked: &[String]) -> Option<String> {
    const SHOWN: usize = 5;
    let mut names = masked.get(..SHOWN).unwrap_or(masked).join(", ");
    if masked.len() > SHOWN {
        names += " and more";
    }
    let notice = format!("These are masked, so their values here are not the real ones: {names}.");
    (!masked.is_empty()).then_some(notice)
}
