//! `mssql_query`

use serde::Serialize;
use serde_json::Value;

use crate::actors::Cached;
use crate::call::arguments::{Kind, arguments};
use crate::call::notes::Notes;
use crate::call::{Call, JsonRow, Params, Reply, Rows, Tool, check, mend};
use crate::db::rows::{self, DEFAULT_ROWS};
use crate::db::{self, Database};
use crate::driver::{Output, Param, Row};
use crate::error::Result;
use crate::guard::Read;
use crate::json::rounded;
use crate::sync::off_thread_if_large;

const DESCRIPTION: &str = "Run T-SQL that changes nothing lasting: SELECT, or a whole script with GO, \
    USE, loops, #temporary tables (gone after the call) and sp_help. Use TOP (n), not \
    LIMIT, and pass values in `params`. Rows are arrays in column order; decimals come as exact strings.";
const EXPORT: &str = "mssql_export writes them all to a file.";
const EXPORT_IS_OFF: &str = "To get them all in a file, the user can set MSSQL_FILES_DIR.";

arguments! {
    query: String = Kind::LongText,
    /// Values for @p1, @p2, … or for each ?
    params: Params = Kind::Params,
    /// Default 1000
    max_rows: Option<usize> = Kind::Count(10_000),
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    rows: Rows<'a, JsonRow>,
    #[serde(flatten)]
    notes: Notes,
    execution_time: Value,
    cached_seconds: Option<Value>,
}

pub fn tool() -> Tool {
    tool_with(run)
}

/// The same arguments and hints, for a caller that shows the rows in its own way.
pub fn tool_with<F: Future<Output = Result<Reply>> + Send + 'static>(
    run: impl Fn(Call, Arguments) -> F + Send + Sync + 'static,
) -> Tool {
    Tool::new("mssql_query", DESCRIPTION, run)
        .with_long_work()
        .running_callers_sql()
        .when_slow(Some(
            "Narrow the query with WHERE or TOP. mssql_explain_query shows why it is slow.",
        ))
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let answered = read(&call, &arguments).await?;
    let settings = &call.snapshot.settings;
    let can_export = settings.files_folder.is_some() && settings.tools.has("mssql_export");
    let if_truncated = if can_export { EXPORT } else { EXPORT_IS_OFF };
    Ok(answered.reply(if_truncated).await)
}

/// A query's rows, with what goes with them.
pub struct Answered<R> {
    /// The one that was open when the script ended.
    pub database: Database,
    pub output: Cached<Output<R>>,
    pub notes: Notes,
}

impl<R: Row + Sync + 'static> Answered<R> {
    pub(super) async fn of(
        call: &Call,
        read: &Read,
        params: &[Param],
        max_rows: usize,
    ) -> Result<Self> {
        let database = call.database()?;
        Ok(Self {
            output: db::answer(database, read, params, max_rows).await?,
            database: rows::last_database(database, read)?,
            notes: Notes::on(&call.snapshot.settings.knowledge, read),
        })
    }
}

impl Answered<JsonRow> {
    /// `if_truncated` says how to get the rows that were left out.
    pub(super) async fn reply(self, if_truncated: &'static str) -> Reply {
        let Self {
            database,
            output,
            notes,
        } = self;
        let is_truncated = output.value.sets.iter().any(|set| set.truncated);
        let bytes = output.value.bytes();
        let reply = move || {
            let age = output.loaded.elapsed().as_secs_f64();
            let review_time = output.value.remarks.review_time;
            let time = database.started.elapsed().saturating_sub(review_time);
            let body = Body {
                rows: Rows::of(&output.value),
                notes,
                execution_time: rounded(time.as_secs_f64(), 3),
                cached_seconds: output.is_shared.then(|| rounded(age, 1)),
            };
            Reply::about(&database, body)
                .giving_rows(Rows::count(&output.value))
                .notices(Rows::notices(&output.value))
                .notice_if(is_truncated, if_truncated)
        };
        // Writing JSON is so quick that only a very large result is worth another thread.
        off_thread_if_large(bytes / 32, reply).await
    }
}

pub async fn read<R: Row + Sync + 'static>(
    call: &Call,
    arguments: &Arguments,
) -> Result<Answered<R>> {
    let read = check::read(call.database()?, &arguments.query).await?;
    let params = arguments.params.typed(read.placeholders())?;
    let max_rows = arguments.max_rows.unwrap_or(DEFAULT_ROWS);
    match Answered::of(call, &read, &params, max_rows).await {
        Err(error) => Err(mend::read_error(call.database()?, error, &arguments.query, &read).await),
        answered => answered,
    }
}
