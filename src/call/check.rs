//! Has the guard check a caller's text, under a connection's settings.

use crate::db::Database;
use crate::error::{Error, Result};
use crate::guard::{
    Allowlist, Reach, Read, Refusal, Script, refusal_of_long_wait, refusal_on_babelfish,
};
use crate::sync::off_thread_if_large;
use crate::tsql::{Outline, dialect_advice};

/// How many times longer the guard takes over a byte than other work does.
const GUARD_COST: usize = 4;

pub async fn read(database: &Database, text: &str) -> Result<Read> {
    checked(database, text, Read::check, |read| {
        read.outlines().collect()
    })
    .await
}

pub async fn script(database: &Database, text: &str, reach: Reach) -> Result<Script> {
    let check = move |text: &str, allowlist: Allowlist| Script::check(text, reach, allowlist);
    checked(database, text, check, Script::outlines).await
}

async fn checked<T: Send + 'static>(
    database: &Database,
    text: &str,
    check: impl FnOnce(&str, Allowlist) -> Result<T, Refusal> + Send + 'static,
    outlines_of: fn(&T) -> Vec<&Outline>,
) -> Result<T> {
    let settings = database.connection.settings.clone();
    let text = text.to_owned();
    // Only a login tells the engine, so it is asked for only where it would change the verdict.
    let (checked, on_babelfish) = off_thread_if_large(GUARD_COST * text.len(), move || {
        let policy = &settings.policy;
        let verdict = check(&text, policy.databases.as_deref());
        let checked = verdict.map_err(|refusal| with_dialect_advice(refusal.into(), &text))?;
        let outlines = outlines_of(&checked);
        let waits_too_long = |it: &&Outline| refusal_of_long_wait(it, policy.lock_timeout);
        if let Some(refusal) = outlines.iter().find_map(waits_too_long) {
            return Err(Error::from(refusal));
        }
        let on_babelfish = outlines.into_iter().find_map(refusal_on_babelfish);
        Ok((checked, on_babelfish))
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
