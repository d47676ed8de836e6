//! The one way in which users' rows are read, with the privacy rules and exact values.

use std::collections::BTreeSet;

use super::exact::exactly;
use super::privacy::{self, Age};
use super::{Database, lookups};
use crate::config::Policy;
use crate::driver::{
    Collector, Column, Limits, Output, Param, ReadRequest, Remarks, Row, Sink, Value, Warning,
};
use crate::error::{Code, Error, Result};
use crate::guard::{Part, Read};
use crate::halt::Halt;
use crate::privacy::{MOST_HASHED_CHARACTERS, MasksUsed, STALE, key_param, plan_without_values};
use crate::sync::off_thread;

pub use crate::config::DEFAULT_ROWS;

/// Of the notes on masked columns.
const MOST_NOTES: usize = 5;
/// The error that `HASHBYTES` gives for too long a value.
const WOULD_BE_TRUNCATED: u32 = 8152;

pub fn limits(policy: &Policy, max_rows: usize) -> Limits {
    Limits {
        max_rows,
        max_bytes: policy.max_result_bytes,
        max_value_bytes: Some(policy.max_result_bytes),
    }
}

/// What a read is sent for.
#[derive(Clone, Copy, PartialEq)]
pub enum Want {
    Rows,
    ActualPlan,
    EstimatedPlan,
}

/// Hands users' rows to a sink. Every read of them goes through here, and so through the privacy
/// rules.
pub async fn read_into(
    database: &Database,
    want: Want,
    read: &Read,
    params: &[Param],
    limits: Limits,
    sink: &mut impl Sink,
) -> Result<Remarks> {
    if database.policy().privacy.has_rules() {
        Box::pin(send_protected(database, want, read, params, limits, sink)).await
    } else {
        send(database, want, read, params, limits, sink).await
    }
}

async fn send_protected(
    database: &Database,
    want: Want,
    read: &Read,
    params: &[Param],
    limits: Limits,
    sink: &mut impl Sink,
) -> Result<Remarks> {
    let key = &database.policy().privacy.key;
    let key = key.for_connection(database.connection_name());
    // An estimated plan runs nothing, so its request cannot check the facts.
    let first = if want == Want::EstimatedPlan {
        Age::Fresh
    } else {
        Age::Cached
    };
    let mut unadmitted = database.lookups.as_ref();
    for age in [first, Age::Fresh, Age::Fresh] {
        let protected = privacy::protect(database, read, params, age).await?;
        let looked_up = &protected.used.lookup_values;
        if !looked_up.is_empty() && want != Want::Rows {
            return Err(lookups::has_no_plan());
        }
        if !looked_up.is_empty()
            && let Some(lookups) = unadmitted.take()
        {
            let columns = listing(&protected.used.looked_up);
            lookups.admit(looked_up.len(), &columns).await?;
        }
        let mut params = [params, looked_up].concat();
        if protected.needs_key {
            params.push(key_param(&key));
        }
        let read = &protected.read;
        let mut remarks = match send_checked(database, want, read, &params, limits, sink).await {
            Ok(remarks) => remarks,
            Err(error) if is_stale(&error) => {
                sink.restart().await;
                continue;
            }
            Err(error) if !looked_up.is_empty() => return Err(lookups::withheld(error)),
            Err(error) => return Err(explain_long_value(database, &protected.used, error).await),
        };
        remarks.masked = protected.used.columns.into_iter().collect();
        remarks.mask_notes = protected.used.notes.into_iter().take(MOST_NOTES).collect();
        let warnings = protected.used.warnings.into_iter().take(MOST_NOTES);
        let warning = |message| Warning {
            kind: "masked".into(),
            message,
        };
        remarks.warnings = warnings.map(warning).collect();
        for plan in &mut remarks.plans {
            let xml = std::mem::take(plan);
            let key = key.clone();
            *plan = off_thread(move || plan_without_values(&xml, key.reveal())).await?;
        }
        return Ok(remarks);
    }
    Err(Error::new(
        Code::Busy,
        STALE,
        "No rows were read. Repeat the call.",
    ))
}

fn listing(columns: &BTreeSet<String>) -> String {
    Vec::from_iter(columns.iter().map(String::as_str)).join(", ")
}

fn is_stale(error: &Error) -> bool {
    error.halt == Some(Halt::SchemaChanged)
}

/// A read that fails or is cut short may not reach the check at its end, so that is then sent alone.
/// An error needs it as rows do, since it can quote a value.
async fn send_checked(
    database: &Database,
    want: Want,
    read: &Read,
    params: &[Param],
    limits: Limits,
    sink: &mut impl Sink,
) -> Result<Remarks> {
    let outcome = send(database, want, read, params, limits, sink).await;
    let is_unchecked = match &outcome {
        Ok(remarks) => remarks.stopped_early,
        Err(error) => error.number.is_some() && !is_stale(error),
    };
    if is_unchecked {
        for part in read.parts() {
            let database = database.for_part(part)?;
            Box::pin(require_unchanged(&database, part.precondition())).await?;
        }
    }
    outcome
}

/// Sends the privacy rules' check of the schema by itself.
pub async fn require_unchanged(database: &Database, check: &str) -> Result<()> {
    if !check.is_empty() {
        let limits = limits(database.policy(), 1);
        let request = ReadRequest::check(check, limits);
        let mut nothing = Collector::<Vec<Value>>::new(limits);
        database.read(&request, &mut nothing).await?;
    }
    Ok(())
}

async fn explain_long_value(database: &Database, used: &MasksUsed, error: Error) -> Error {
    if error.number != Some(WOULD_BE_TRUNCATED) || used.long_columns.is_empty() {
        return error;
    }
    let server = database.server().await;
    if !server.is_ok_and(|server| !server.is_at_least(13, 0)) {
        return error;
    }
    let columns = listing(&used.long_columns);
    Error {
        code: Code::Unsupported,
        message: format!(
            "Before SQL Server 2016, a value of over {MOST_HASHED_CHARACTERS} characters cannot be \
             masked with a token, and there may be one in {columns}. The server said: {}",
            error.message
        ),
        hint: "Leave that column out, or ask the user to give its rule the mask :null.".to_owned(),
        ..error
    }
}

async fn send(
    database: &Database,
    want: Want,
    read: &Read,
    params: &[Param],
    limits: Limits,
    sink: &mut impl Sink,
) -> Result<Remarks> {
    let _permit = database.jobs_permit().await?;
    let request = |part: &Part| match want {
        Want::Rows => ReadRequest::rows(part, params, limits),
        Want::ActualPlan => ReadRequest::actual_plan(part, params, limits),
        Want::EstimatedPlan => ReadRequest::estimated_plan(part, params, limits),
    };
    match read.parts() {
        [only] if want == Want::Rows => {
            exactly(&database.for_part(only)?, &request(only), sink).await
        }
        _ => Box::pin(run_parts(database, read, request, sink)).await,
    }
}

/// The database that is open when the script ends.
pub fn last_database(database: &Database, read: &Read) -> Result<Database> {
    Ok(database.for_part(read.parts().last().expect("a script has a part"))?)
}

/// Runs each part in its own database. A sink can only forget everything, so if a later part is
/// tried again, the script starts over.
async fn run_parts(
    database: &Database,
    read: &Read,
    request: impl Fn(&Part) -> ReadRequest,
    sink: &mut impl Sink,
) -> Result<Remarks> {
    'script: loop {
        let mut remarks = Remarks::default();
        for (position, part) in read.parts().iter().enumerate() {
            let mut watched = Watched {
                sink,
                has_restarted: false,
            };
            remarks.extend(
                database
                    .for_part(part)?
                    .read(&request(part), &mut watched)
                    .await?,
            );
            if watched.has_restarted && position > 0 {
                sink.restart().await;
                continue 'script;
            }
            if remarks.stopped_early {
                break;
            }
        }
        return Ok(remarks);
    }
}

struct Watched<'a, S> {
    sink: &'a mut S,
    has_restarted: bool,
}

impl<S: Sink> Sink for Watched<'_, S> {
    async fn restart(&mut self) {
        self.has_restarted = true;
        self.sink.restart().await;
    }

    async fn start_set(&mut self, columns: Vec<Column>) {
        self.sink.start_set(columns).await;
    }

    async fn add_row(&mut self, row: Vec<Value>) {
        self.sink.add_row(row).await;
    }

    fn wants_more(&self) -> bool {
        self.sink.wants_more()
    }

    fn kept_bytes(&self) -> usize {
        self.sink.kept_bytes()
    }
}

/// Users' rows, in memory.
pub async fn read<R: Row>(
    database: &Database,
    read: &Read,
    params: &[Param],
    limits: Limits,
) -> Result<Output<R>> {
    let mut collector = Collector::new(limits);
    let remarks = read_into(database, Want::Rows, read, params, limits, &mut collector).await?;
    Ok(collector.finish(remarks))
}

/// The same, for SQL that this program wrote.
pub async fn read_own(
    database: &Database,
    sql: &str,
    params: &[Param],
    max_rows: usize,
) -> Result<Output> {
    read(
        database,
        &Read::check_own(sql)?,
        params,
        limits(database.policy(), max_rows),
    )
    .await
}
