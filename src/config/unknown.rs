//! Names that no setting has: which of them stop the start, and what to say about each.

use super::section::{Values, origin_of};
use super::variables::{Variables, variable_for};
use crate::error::Error;
use crate::text::{nearest, squash, suggestion};

// An unknown name that holds one of these words reads as a restriction.
const WRITE_WORDS: [&str; 9] = [
    "readonly",
    "write",
    "ddl",
    "dml",
    "insert",
    "update",
    "delete",
    "destructive",
    "safemode",
];
const ROW_LIMIT_WORDS: [&str; 4] = ["maxrow", "rowlimit", "limitrow", "maxresultrow"];
const ACCESS_WORDS: [&str; 17] = [
    "allow",
    "block",
    "deny",
    "denied",
    "whitelist",
    "blacklist",
    "exclude",
    "forbid",
    "restrict",
    "disable",
    "hide",
    "hidden",
    "mask",
    "redact",
    "tables",
    "schemas",
    "columns",
];

/// What a name seems to restrict.
#[derive(Clone, Copy, PartialEq)]
pub enum Restricts {
    Writes,
    Rows,
    Access,
}

pub struct Unknown {
    pub error: Error,
    pub is_typo: bool,
    is_variable: bool,
    restricts: Option<Restricts>,
}

impl Unknown {
    /// SQL Server's own image and other tools set `MSSQL_` variables too, so a harmless one is only
    /// logged.
    pub fn stops_the_start(&self, allows_writes: bool) -> bool {
        let restriction_is_unmet = self
            .restricts
            .is_some_and(|restricts| restricts.is_unmet(allows_writes));
        !self.is_variable || self.is_typo || restriction_is_unmet
    }
}

impl Restricts {
    pub fn of(name: &str) -> Option<Self> {
        let name = squash(name);
        let has_any = |words: &[&str]| words.iter().any(|word| name.contains(word));
        if has_any(&WRITE_WORDS) {
            Some(Self::Writes)
        } else if has_any(&ROW_LIMIT_WORDS) {
            Some(Self::Rows)
        } else if has_any(&ACCESS_WORDS) {
            Some(Self::Access)
        } else {
            None
        }
    }

    /// Any restriction on writes is met where nothing may write.
    pub fn is_unmet(self, allows_writes: bool) -> bool {
        self != Self::Writes || allows_writes
    }

    pub fn hint(self) -> &'static str {
        match self {
            Self::Writes => {
                "Remove it. Connections are read-only unless MSSQL_ACCESS_MODE is dml or full, and \
                 MSSQL_MAX_WRITE_ROWS caps each write."
            }
            Self::Rows => "Remove it. MSSQL_MAX_RESULT_BYTES limits a result here, by its size.",
            Self::Access => {
                "It reads as a restriction, and would not be enforced. Use MSSQL_DENY_TABLES, \
                 MSSQL_ALLOWED_TABLES, MSSQL_MASK_COLUMNS, MSSQL_DATABASES, \
                 MSSQL_ALLOWED_PROCEDURES or MSSQL_ACCESS_MODE. Then remove it."
            }
        }
    }
}

pub fn restriction_hint(name: &str) -> Option<&'static str> {
    Restricts::of(name).map(Restricts::hint)
}

/// Each of `values` whose name is not among `known`.
pub fn find(values: &Values, known: &[&'static str], variables: &Variables) -> Vec<Unknown> {
    let unread = values
        .iter()
        .filter(|(name, _)| !known.iter().any(|known| squash(known) == **name));
    unread
        .map(|(name, value)| describe(name, origin_of(value), known, variables))
        .collect()
}

fn describe(name: &str, origin: &str, known: &[&'static str], variables: &Variables) -> Unknown {
    let is_variable = variables.contains_key(origin);
    let restricts = Restricts::of(name);
    let one_edit_away: Vec<&str> = known
        .iter()
        .copied()
        .filter(|known| strsim::osa_distance(&squash(known), name) == 1)
        .collect();
    let is_typo = !one_edit_away.is_empty();

    let meant = if is_typo {
        one_edit_away
    } else {
        nearest(name, known.iter().copied(), |known| known)
    };
    let spell = |setting: &str| {
        if is_variable {
            variable_for(setting)
        } else {
            setting.to_owned()
        }
    };
    let did_you_mean = suggestion(&meant.into_iter().map(spell).collect::<Vec<_>>());
    let advice = match restricts {
        Some(restricts) if !is_typo => restricts.hint(),
        // These two are DBHub's.
        _ if name == "sources" => {
            "Write a [connections.NAME] table for each source, with its dsn as connection_string."
        }
        _ if name == "dsn" && !is_variable => "Name it connection_string.",
        _ => "docs/CONFIGURATION.md lists them all.",
    };
    let error = Error::invalid(
        format!("{origin} is not a setting."),
        format!("{did_you_mean}{advice}"),
    );
    Unknown {
        error,
        is_typo,
        is_variable,
        restricts,
    }
}
