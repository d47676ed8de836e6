//! Has the guard check a caller's text, under a connection's settings.

use crate::db::Database;
use crate::error::{Error, Result};
use crate::guard::{Allowlist, Reach, Read, Refusal, Script};
use crate::sync::off_thread_if_large;
use crate::tsql::dialect_advice;

/// How many times longer the guard takes over a byte than other work does.
const GUARD_COST: usize = 4;

pub async fn read(database: &Database, text: &str) -> Result<Read> {
    checked(database, text, Read::check, Read::refusal_on_babelfish).await
}

pub async fn script(database: &Database, text: &str, reach: Reach) -> Result<Script> {
    let check = move |text: &str, allowlist: Allowlist| Script::check(text, reach, allowlist);
    checked(database, text, check, Script::refusal_on_babelfish).await
}

async fn checked<T: Send + 'static>(
    database: &Database,
    text: &str,
    check: impl FnOnce(&str, Allowlist) -> Result<T, Refusal> + Send + 'static,
    refusal_on_babelfish: fn(&T) -> Option<Refusal>,
) -> Result<T> {
    let settings = database.connection.settings.clone();
    let text = text.to_owned();
    // Only a login tells the engine, so it is asked for only where it would change the verdict.
    let (checked, on_babelfish) = off_thread_if_large(GUARD_COST * text.len(), move || {
        let verdict = check(&text, settings.policy.databases.as_deref());
        let checked = verdict.map_err(|refusal| with_dialect_advice(refusal.into(), &text))?;
        let on_babelfish = refusal_on_babelfish(&checked);
        Ok::<_, Error>((checked, on_babelfish))
    })
    .await?;
    match on_babelfish {
        Some(refusal) if database.server().await?.engine.exposes_postgres() => Err(refusal.into()),
        _ => Ok(checked),
    }
}

fn with_dialect_advice(error: Error, text: &str) -> Error {
    match dialect_advice(text) {
        Some(advice) if !error.hint.contains(&advice) => {
            let hint = advice + &error.hint;
            error.with_hint(hint)
        }
        _ => error,
    }
}
