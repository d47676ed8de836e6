//! Reads the rows that have given values. Many lookups share a request, so a level of links takes one wait.

use super::supply::{Supply, equal};
use super::values::{Row, select_list, to_param};
use crate::catalog::{Column, ForeignCharacters, Lock, Writable, few_at_a_time};
use crate::db::{Database, rows};
use crate::driver::{Limits, Param, ParamValue, Value};
use crate::error::{Code, Error, Result};
use crate::guard::Read;

/// A request takes a few parameters more than this.
pub const VALUES_PER_REQUEST: usize = 2_000;
const QUERIES_PER_REQUEST: usize = 100;
const REQUESTS_AT_ONCE: usize = 3;

pub struct Lookup<'a> {
    pub table: &'a Writable,
    /// The columns that must equal one of `values`, as the server sees it.
    pub by: Vec<&'a Column>,
    pub values: Vec<Row>,
    pub shown: Vec<&'a Column>,
    /// It gives at least one row more than this, if there are more.
    pub most_rows: u64,
}

/// A row, and the position of the values that found it.
pub struct Match {
    pub position: usize,
    pub row: Row,
}

/// Values as parameters, with their positions.
type Numbered = Vec<(usize, Vec<ParamValue>)>;

struct Request {
    sql: String,
    supply: Supply,
    /// For each query, its lookup's position and those of its values.
    queries: Vec<(usize, Vec<usize>)>,
}

/// The matches of each lookup.
pub async fn look_up(database: &Database, lookups: &[Lookup<'_>]) -> Result<Vec<Vec<Match>>> {
    let mut values = Vec::new();
    for lookup in lookups {
        values.push(lookup.params(database).await?);
    }
    let requests = requests_for(lookups, values);
    let reads = requests
        .iter()
        .map(|it| read_whole(database, &it.sql, &it.supply.params));
    let outcomes = few_at_a_time(REQUESTS_AT_ONCE, reads.collect()).await;
    let mut found: Vec<Vec<Match>> = lookups.iter().map(|_| Vec::new()).collect();
    for (request, sets) in requests.iter().zip(outcomes) {
        for ((lookup, positions), rows) in request.queries.iter().zip(sets?) {
            for mut row in rows {
                let number = row.pop().as_ref().and_then(Value::as_u64);
                let position = number.and_then(|number| positions.get(number as usize - 1));
                let position = *position.ok_or_else(|| Error::internal("A row has no number."))?;
                found[*lookup].push(Match { position, row });
            }
        }
    }
    Ok(found)
}

/// Every row of each result set, or an error.
pub async fn read_whole(database: &Database, sql: &str, params: &[Param]) -> Result<Vec<Vec<Row>>> {
    let output = rows::read(database, &Read::check_own(sql)?, params, Limits::WHOLE).await?;
    if !output.is_whole() {
        return Err(Error::new(
            Code::Unsupported,
            "These rows take more than 256 MB.",
            "Pick fewer with `filters`.",
        ));
    }
    Ok(output.sets.into_iter().map(|set| set.rows).collect())
}

fn requests_for(lookups: &[Lookup], values: Vec<Numbered>) -> Vec<Request> {
    let mut requests: Vec<Request> = Vec::new();
    for (number, (lookup, values)) in lookups.iter().zip(values).enumerate() {
        for part in values.chunks((VALUES_PER_REQUEST / lookup.by.len()).max(1)) {
            let has_room = requests.last().is_some_and(|last| {
                last.supply.params.len() + part.len() * lookup.by.len() <= VALUES_PER_REQUEST
                    && last.queries.len() < QUERIES_PER_REQUEST
            });
            if !has_room {
                requests.push(Request {
                    sql: String::new(),
                    supply: Supply::inline(),
                    queries: Vec::new(),
                });
            }
            let request = requests.last_mut().expect("there is a request");
            let (positions, rows) = part.iter().cloned().unzip();
            request.sql += &lookup.query(&request.supply.add(&lookup.by, rows));
            request.queries.push((number, positions));
        }
    }
    requests
}

impl Lookup<'_> {
    /// A value that its column could not hold is in no row, and is left out.
    async fn params(&self, database: &Database) -> Result<Numbered> {
        let param = |(value, column): (&Value, &&Column)| match value {
            // These do not count in a match, but would towards a length.
            Value::Text(text) if text.ends_with(' ') => {
                to_param(&Value::Text(text.trim_end_matches(' ').to_owned()), column).ok()
            }
            _ => to_param(value, column).ok(),
        };
        let numbered = |(position, row): (usize, &Row)| {
            let params: Option<Vec<ParamValue>> = row.iter().zip(&self.by).map(param).collect();
            Some((position, params?))
        };
        let mut all: Numbered = self
            .values
            .iter()
            .enumerate()
            .filter_map(numbered)
            .collect();

        // The server would take a character that a code page lacks for another, and find another row.
        let mut used = ForeignCharacters::of(&self.by);
        all.iter().for_each(|(_, row)| used.note(row));
        let lost = used.lost(database).await?;
        all.retain(|(_, row)| lost.first_in(row).is_none());
        Ok(all)
    }

    fn query(&self, source: &str) -> String {
        let mut list = select_list(&self.shown);
        if !list.is_empty() {
            list += ", ";
        }
        let top = match self.most_rows {
            u64::MAX => String::new(),
            most => format!("TOP ({}) ", most + 1),
        };
        format!(
            "SELECT {top}{list}mcp_n FROM {source} JOIN {} ON {};\n",
            self.table.hinted(Lock::Nothing),
            equal(&self.by, 0..self.by.len()),
        )
    }
}
