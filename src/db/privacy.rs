//! Applies a connection's privacy rules to one call: it gathers the facts that they need, and has
//! the text rewritten or judged.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Database;
use super::names;
use super::sources::unfiltered;
use crate::actors::Subject;
use crate::catalog::{self, Column, Object, Scope, Wanted};
use crate::config::{Mask, Privacy};
use crate::driver::Param;
use crate::error::{Code, Error, Result};
use crate::guard::Read;
use crate::privacy::{self, Blocked, Caller, Cause, Exposure, Facts, Known, MasksUsed, Purpose};
use crate::sync::off_thread_if_large;
use crate::tsql::{ObjectName, Outline};

/// How many times longer the rules take over a byte than other work does.
const COST: usize = 4;

/// Which facts will do.
#[derive(Clone, Copy, PartialEq)]
pub enum Age {
    /// For a request that checks them again before it runs.
    Cached,
    Fresh,
}

pub(super) struct ProtectedRead {
    pub read: Read,
    pub used: MasksUsed,
    pub needs_key: bool,
}

pub(super) async fn protect(
    database: &Database,
    read: &Read,
    params: &[Param],
    age: Age,
) -> Result<ProtectedRead> {
    let mut parts = Vec::new();
    let mut used = MasksUsed::default();
    let mut needs_key = false;
    for part in read.parts() {
        let outlines = part.batches().iter().map(|batch| batch.outline.clone());
        let own_part = part.clone();
        let params = params.to_vec();
        let may_look_up = database.lookups.is_some() && read.parts().len() == 1;
        let rewrite = move |known: &Known, rules: &Privacy| {
            privacy::protect(&own_part, &params, may_look_up, known, rules)
        };
        let protected = decide(
            &database.for_part(part)?,
            Names::in_read(outlines.collect()),
            age,
            Purpose::Read,
            rewrite,
        )
        .await?;
        parts.push(protected.part);
        used.extend(protected.used);
        needs_key |= protected.needs_key;
    }
    Ok(ProtectedRead {
        read: read.with_parts(parts),
        used,
        needs_key,
    })
}

/// Refuses a write that the rules forbid.
pub async fn judge_write(
    database: &Database,
    batches: &[Arc<Outline>],
    purpose: Purpose,
) -> Result<Exposure> {
    if !database.policy().privacy.has_rules() {
        return Ok(Exposure::default());
    }
    let outlines: Arc<[Arc<Outline>]> = batches.into();
    let bytes = cost_of(&outlines);
    let own_outlines = outlines.clone();
    let redefined = off_thread_if_large(bytes, move || privacy::redefined_in(&own_outlines)).await;
    let callers = Box::pin(Caller::load(&unfiltered(database), redefined)).await;
    let callers: Arc<[Caller]> = callers.map_err(unreadable_catalog)?.into();

    let own_outlines = outlines.clone();
    let own_callers = callers.clone();
    let names = Names {
        bytes: bytes + COST * callers.iter().map(Caller::text_bytes).sum::<usize>(),
        find: Box::new(move |home| privacy::names_in_write(&own_outlines, &own_callers, home)),
    };
    let judge = move |known: &Known, rules: &Privacy| {
        privacy::judge_write(&outlines, &callers, known, rules, purpose)
    };
    Box::pin(decide(database, names, Age::Fresh, purpose, judge)).await
}

/// A table's or a view's columns, each with its mask.
pub async fn marked_columns(database: &Database, table: &Object) -> Result<Vec<Column>> {
    let mut columns = catalog::columns_of(database, Scope::One(table.id)).await?;
    mark_masked(database, table, &mut columns).await?;
    Ok(columns)
}

/// Notes on each column how it is masked. A table that cannot be read has nothing to note.
/// Gives false if the rules refuse to read the table, so that its masks are not known.
pub async fn mark_masked(
    database: &Database,
    table: &Object,
    columns: &mut [Column],
) -> Result<bool> {
    let Some(masks) = masks_on(database, &[table], Age::Fresh).await?.remove(0) else {
        return Ok(false);
    };
    put_masks(columns, &masks);
    Ok(true)
}

pub fn put_masks(columns: &mut [Column], masks: &[(String, Mask)]) {
    for column in columns {
        let own = masks.iter().find(|(name, _)| *name == column.name);
        column.mask = own.map(|(_, mask)| *mask);
    }
}

/// The masked columns of each table, or `None` if the rules refuse to read it. Where the facts may be cached, a mask
/// that is missed only gets its query refused.
pub async fn masks_on(
    database: &Database,
    tables: &[&Object],
    age: Age,
) -> Result<Vec<Option<Vec<(String, Mask)>>>> {
    let rules = &database.policy().privacy;
    // With no masks, this only loads the facts ahead of a read that will need them.
    let warms_cache = rules.has_rules() && age == Age::Cached;
    if !rules.masks_columns() && !warms_cache {
        return Ok(vec![Some(Vec::new()); tables.len()]);
    }
    let mut outlines = Vec::new();
    for table in tables {
        let select_all = format!("SELECT * FROM {}", table.full_name());
        outlines.push(Arc::new(privacy::outline_of(&select_all)?));
    }
    let names = Names::in_read(outlines.clone());
    let find = move |known: &Known, rules: &Privacy| {
        let of_one = |it: &Arc<Outline>| privacy::masks_on(it, known, rules).ok();
        Ok(outlines.iter().map(of_one).collect())
    };
    Box::pin(decide(database, names, age, Purpose::Read, find)).await
}

/// The computed columns that are masked only because the login cannot read their formulas.
pub async fn masked_for_want_of_grant(database: &Database) -> Result<Vec<String>> {
    let tables = privacy::tables_with_unread_formulas(&unfiltered(database)).await?;
    let names = Names {
        bytes: 0,
        find: Box::new(move |home| {
            let at_home = |table| ObjectName {
                database: Some(home.to_owned()),
                ..table
            };
            tables.into_iter().map(at_home).collect()
        }),
    };
    let find = privacy::masked_for_want_of_grant;
    Box::pin(decide(database, names, Age::Fresh, Purpose::Read, find)).await
}

/// Gives the names for the database in which the texts run.
type FindNames = dyn FnOnce(&str) -> Vec<ObjectName> + Send;

/// The names that some texts need facts about.
struct Names {
    /// A measure of the work that the texts take.
    bytes: usize,
    find: Box<FindNames>,
}

impl Names {
    fn in_read(outlines: Vec<Arc<Outline>>) -> Self {
        Self {
            bytes: cost_of(&outlines),
            find: Box::new(move |home| {
                let names = outlines
                    .iter()
                    .flat_map(|outline| privacy::names_in(outline, home));
                names.collect()
            }),
        }
    }
}

fn cost_of(outlines: &[Arc<Outline>]) -> usize {
    COST * outlines
        .iter()
        .map(|outline| outline.bytes())
        .sum::<usize>()
}

/// Runs `verdict` on the facts about all the names. A refusal stands only on fresh facts.
async fn decide<T: Send + 'static>(
    database: &Database,
    names: Names,
    mut age: Age,
    purpose: Purpose,
    verdict: impl Fn(&Known, &Privacy) -> Result<T, Blocked> + Send + Sync + 'static,
) -> Result<T> {
    let own_name = match database.name() {
        Some(name) => name.to_string(),
        None => database.server().await?.database.clone(),
    };
    let Names { bytes, find } = names;
    let mut known = Known::new(&own_name);
    let names = off_thread_if_large(bytes, move || find(&own_name)).await;
    let verdict = Arc::new(verdict);
    loop {
        let found = gather(database, &mut known, names.clone(), age, purpose).await?;
        if purpose != Purpose::Read && database.policy().privacy.masks_columns() {
            let tables = known.tables_across_keys();
            Box::pin(gather(
                database,
                &mut known,
                tables,
                Age::Fresh,
                Purpose::Read,
            ))
            .await?;
        }
        let settings = database.connection.settings.clone();
        let own_verdict = verdict.clone();
        let gathered = known.take();
        let deciding = move || own_verdict(&gathered, &settings.policy.privacy);
        match off_thread_if_large(bytes + found.bytes, deciding).await {
            Err(_) if found.has_cached => age = Age::Fresh,
            Err(blocked) => return Err(explained(database, blocked).await),
            Ok(outcome) => return Ok(outcome),
        }
    }
}

#[derive(Default)]
struct Found {
    has_cached: bool,
    bytes: usize,
}

/// Follows names from module to module, with one trip for each level and database that is not cached.
async fn gather(
    database: &Database,
    known: &mut Known,
    mut names: Vec<ObjectName>,
    age: Age,
    purpose: Purpose,
) -> Result<Found> {
    let cache = &database.connection.cache;
    let key_of = |name: &ObjectName| database.copy_key(Subject::Name(name.clone()));
    let mut found = Found::default();
    loop {
        let wanted = known.missing(std::mem::take(&mut names))?;
        if wanted.is_empty() {
            return Ok(found);
        }
        let cached = match age {
            Age::Cached => {
                cache
                    .peek(&wanted.iter().map(key_of).collect::<Vec<_>>())
                    .await
            }
            Age::Fresh => vec![None; wanted.len()],
        };
        let mut level = Vec::new();
        let mut by_database = BTreeMap::<_, Vec<_>>::new();
        for (name, facts) in wanted.into_iter().zip(cached) {
            match facts {
                Some(facts) => level.push((name, facts)),
                None => by_database
                    .entry(name.database.clone())
                    .or_default()
                    .push(name),
            }
        }
        found.has_cached |= !level.is_empty();
        for (home, names) in by_database {
            let source = match home.filter(|home| home != known.database()) {
                Some(other) => database.sibling(&other)?,
                None => database.clone(),
            };
            let loaded =
                Facts::load(&unfiltered(&source), &database.policy().privacy, &names).await;
            for (name, facts) in names.into_iter().zip(loaded.map_err(unreadable_catalog)?) {
                let facts = Arc::new(facts);
                cache.keep(key_of(&name), facts.clone(), facts.bytes());
                level.push((name, facts));
            }
        }
        for (name, facts) in level {
            found.bytes += facts.text_bytes();
            names.extend(known.add(name, facts, purpose != Purpose::Read));
        }
    }
}

/// An outage keeps its own code, so that the caller knows to try again.
fn unreadable_catalog(error: Error) -> Error {
    if !matches!(error.code, Code::SqlError | Code::Unsupported) {
        return error;
    }
    Error::new(
        Code::QueryRefused,
        format!("The privacy rules cannot be applied, since the catalog cannot be read: {error}"),
        "Nothing was run. `mssql-mcp --validate` shows the user which rule or grant is the cause.",
    )
}

/// A mistyped name gets the nearest real ones, as it would without rules.
async fn explained(database: &Database, blocked: Blocked) -> Error {
    let Blocked {
        cause: Cause::Unknown(name),
        through: None,
        ..
    } = &blocked
    else {
        return blocked.into();
    };
    Box::pin(names::missing(database, name, Wanted::Any)).await
}
