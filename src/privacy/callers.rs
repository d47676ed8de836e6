//! Finds the existing modules that can pass values to a name, directly or through others.

use std::collections::HashSet;

use serde::Deserialize;

use super::bypasses::{outline_of, runs_built_sql};
use super::hidden::has_whole_name;
use super::known::Scope;
use crate::catalog::RawSource;
use crate::driver::Param;
use crate::error::Result;
use crate::quirks::pysqlbridge::without_opening_comments;
use crate::tsql::longest_plain_run;
use crate::tsql::{Mention, ObjectName, Role, may_be_same};

const NAMES_PER_TRIP: usize = 500;

#[derive(Clone, Deserialize)]
pub struct Caller {
    pub(super) schema: String,
    pub(super) name: String,
    /// A trigger's own table.
    pub(super) table: Option<String>,
    pub(super) definition: Option<String>,
    /// The name that the search started from.
    #[serde(skip)]
    pub(super) leads_to: String,
}

/// Goes up from some names, one level of callers at a time.
pub(super) struct Search {
    /// The names whose callers are wanted next, each with the name that it leads to.
    wanted: Vec<(String, String)>,
    seen: HashSet<(String, String)>,
    pub found: Vec<Caller>,
}

impl Caller {
    pub async fn load(source: &impl RawSource, names: Vec<String>) -> Result<Vec<Self>> {
        let mut search = Search::starting_at(names);
        while !search.is_done() {
            let mut candidates = Vec::new();
            for chunk in search.wanted.chunks(NAMES_PER_TRIP) {
                let (sql, params) = query_for(chunk.iter().map(|(name, _)| name.as_str()));
                for set in source.fetch(&sql, &params).await?.sets {
                    candidates.extend(set.typed::<Self>()?);
                }
            }
            search.step(candidates);
        }
        Ok(search.found)
    }

    /// How much SQL there is to read in it.
    pub fn text_bytes(&self) -> usize {
        self.definition.as_ref().map_or(0, String::len)
    }

    pub(super) fn scope<'a>(&'a self, database: &'a str) -> Scope<'a> {
        Scope::new(database, Some(&self.schema))
    }

    pub(super) fn table(&self, database: &str) -> Option<ObjectName> {
        Some(ObjectName {
            database: Some(database.to_owned()),
            ..ObjectName::in_schema(&self.schema, self.table.as_ref()?)
        })
    }
}

pub(super) fn query_for<'a>(names: impl Iterator<Item = &'a str>) -> (String, Vec<Param>) {
    let mut rows = Vec::new();
    let mut params = Vec::new();
    for (position, name) in names.enumerate() {
        rows.push(format!("(@name{position})"));
        params.push(Param::text(
            &format!("name{position}"),
            longest_plain_run(name),
        ));
    }
    let sql = without_opening_comments(include_str!("sql/callers.sql"));
    (sql.replace("{names}", &rows.join(", ")), params)
}

impl Search {
    pub fn starting_at(names: Vec<String>) -> Self {
        Self {
            wanted: names.into_iter().map(|name| (name.clone(), name)).collect(),
            seen: HashSet::new(),
            found: Vec::new(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.wanted.is_empty()
    }

    /// Keeps those of the candidates that can pass values to a wanted name, and wants theirs next.
    pub fn step(&mut self, candidates: Vec<Caller>) {
        let wanted = std::mem::take(&mut self.wanted);
        for mut caller in candidates {
            let receivers = caller.definition.as_deref().and_then(Receivers::of);
            let is_reached = |name: &str| receivers.as_ref().is_none_or(|it| it.may_have(name));
            let Some((_, origin)) = wanted.iter().find(|(name, _)| is_reached(name)) else {
                continue;
            };
            if self
                .seen
                .insert((caller.schema.clone(), caller.name.clone()))
            {
                caller.leads_to = origin.clone();
                self.wanted.push((caller.name.clone(), origin.clone()));
                self.found.push(caller);
            }
        }
    }
}

/// What a text can pass values to.
struct Receivers {
    names: Vec<String>,
    /// The strings that it could run, in lower case.
    strings: Vec<String>,
}

impl Receivers {
    /// `None` if the text cannot be read.
    fn of(text: &str) -> Option<Self> {
        let outline = outline_of(text).ok()?;
        let may_set_sources = outline.has_word("UPDATE MERGE")
            || outline
                .mentions()
                .iter()
                .any(|it| it.role == Role::Target && it.cte.is_some());
        let receives = |mention: &&Mention| match mention.role {
            Role::Source => may_set_sources || mention.has_parentheses,
            Role::Other | Role::Sequence => false,
            _ => true,
        };
        let runs_strings = runs_built_sql(&outline) || outline.may_name("sp_executesql");
        let strings = outline.strings().filter(|_| runs_strings);
        Some(Self {
            names: outline
                .mentions()
                .iter()
                .filter(receives)
                .map(|it| it.name.last().to_owned())
                .collect(),
            strings: strings
                .map(|string| outline.text(string).to_lowercase())
                .collect(),
        })
    }

    fn may_have(&self, name: &str) -> bool {
        let lowered = name.to_lowercase();
        self.names.iter().any(|own| may_be_same(own, name))
            || self
                .strings
                .iter()
                .any(|text| has_whole_name(text, &lowered))
    }
}
