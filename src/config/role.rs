//! A role: which callers have it, and how it narrows the settings for them.

use config::Value;
use serde_json::Value as Json;
use toml::Spanned;
use uuid::Uuid;

use super::connection::ConnectionSettings;
use super::name_list::{common, is_among};
use super::offer::Offer;
use super::policy::{ACCESS_MODES, Access};
use super::privacy::Privacy;
use super::section::{Section, Values, from_json, insert};
use super::team_file::{File, Table, to_json};
use crate::error::Result;
use crate::text::did_you_mean;

const FIELDS: [&str; 11] = [
    "claim",
    "value",
    "connections",
    "databases",
    "tools",
    "access_mode",
    "max_write_rows",
    "deny_tables",
    "allowed_tables",
    "mask_columns",
    "mask_classified",
];

#[derive(Debug, Clone, PartialEq)]
pub struct Role {
    pub name: String,
    /// The file and the line.
    pub place: String,
    /// A claim's name, and the values of which a token must hold one. A role with none is for the
    /// static token.
    pub claim: Option<(String, Vec<String>)>,
    /// Values that a reload has taken off that list. Until a person agrees, their callers get no
    /// role at all, since the next one that matches might be wider.
    pub barred: Vec<String>,
    pub connections: Option<Vec<String>>,
    pub databases: Option<Vec<String>>,
    pub tools: Offer,
    pub access: Access,
    pub max_write_rows: u64,
    pub privacy: Privacy,
}

#[derive(Debug, PartialEq)]
pub enum NoRole {
    NoneMatches,
    GroupsLeftOut,
}

impl Role {
    pub(super) fn read(
        name: &Spanned<String>,
        fields: Table<toml::Value>,
        file: &File,
    ) -> Result<Self> {
        let mut values = Values::new();
        for (field, value) in fields {
            let at = field.span().start;
            let field = field.into_inner();
            if !FIELDS.contains(&field.as_str()) {
                let meant = did_you_mean(&field, FIELDS);
                let problem = format!(
                    "a role has no {field}. {meant}It takes {}",
                    FIELDS.join(", ")
                );
                return Err(file.mistake(at, &problem));
            }
            let origin = format!("{field} of role {} ({})", name.get_ref(), file.place(at));
            insert(&mut values, &field, origin, from_json(to_json(value)))?;
        }
        let section = Section::new(values, Values::new());
        // One value may hold commas, as the name of a directory's group does.
        let value = section.own("value");
        let wanted = match value.value().map(Value::to_string) {
            Some(single) if !value.is_array() => Some(vec![single]),
            _ => value.list()?,
        };
        let claim = match (section.own("claim").text()?, wanted) {
            (Some(claim), Some(wanted)) => Some((claim, wanted)),
            (None, None) => None,
            _ => return Err(file.mistake(name.span().start, "a role needs both claim and value")),
        };
        let access = section.own("access_mode").choice(&ACCESS_MODES)?;
        let max_write_rows = section.own("max_write_rows").number(1..=1_000_000_000)?;
        Ok(Self {
            name: name.get_ref().clone(),
            place: file.place(name.span().start),
            claim,
            barred: Vec::new(),
            connections: section.own("connections").list()?,
            databases: section.own("databases").list()?,
            tools: Offer::read(&section)?,
            access: access.unwrap_or(Access::Full),
            max_write_rows: max_write_rows.unwrap_or(u64::MAX),
            privacy: Privacy::read(&section)?,
        })
    }

    /// The role of a caller with these claims.
    pub fn choose<'a>(roles: &'a [Self], claims: &Json) -> Result<&'a Self, NoRole> {
        // A later role may be a wider one, which an earlier one was meant to keep this caller from.
        let first = roles
            .iter()
            .find(|role| role.matches(claims, &[]) || role.is_undecided(claims));
        match first {
            Some(first) if first.matches(claims, &first.barred) => Ok(first),
            Some(first) if first.is_undecided(claims) => Err(NoRole::GroupsLeftOut),
            _ => Err(NoRole::NoneMatches),
        }
    }

    /// Entra ID leaves the groups out of a token that would have over 200.
    fn is_undecided(&self, claims: &Json) -> bool {
        let are_left_out =
            claims["_claim_names"].get("groups").is_some() || claims["hasgroups"] == true;
        are_left_out
            && self
                .claim
                .as_ref()
                .is_some_and(|(name, _)| name == "groups")
    }

    fn matches(&self, claims: &Json, except: &[String]) -> bool {
        let Some((name, wanted)) = &self.claim else {
            return false;
        };
        // Some claims are named by a URL, dots and all, and others are nested.
        let nested = || {
            name.split('.')
                .try_fold(claims, |inner, part| inner.get(part))
        };
        let is_wanted = |held: &str| {
            let is_held = |value: &String| is_same_value(value, held);
            wanted.iter().any(is_held) && !except.iter().any(is_held)
        };
        match claims.get(name).or_else(nested) {
            Some(Json::Array(held)) => held.iter().filter_map(Json::as_str).any(is_wanted),
            Some(Json::String(held)) if name == "scope" || name == "scp" => {
                held.split(' ').any(is_wanted)
            }
            Some(Json::String(held)) => is_wanted(held),
            Some(Json::Bool(held)) => is_wanted(&held.to_string()),
            _ => false,
        }
    }

    /// `None` if the role leaves nothing of it.
    pub(super) fn narrow(&self, connection: &ConnectionSettings) -> Option<ConnectionSettings> {
        if !is_among(&connection.name, &self.connections) {
            return None;
        }
        let mut narrowed = connection.clone();
        let policy = &mut narrowed.policy;
        policy.access = policy.access.min(self.access);
        policy.max_write_rows = policy.max_write_rows.min(self.max_write_rows);
        policy.max_confirmed_rows = policy.max_confirmed_rows.min(self.max_write_rows);
        policy.databases = common(&policy.databases, &self.databases);
        policy.privacy = policy.privacy.under(&self.privacy);
        narrowed.in_allowed_database()
    }
}

/// A GUID is the same in either letter case, and portals show it in both.
fn is_same_value(wanted: &str, held: &str) -> bool {
    wanted == held || (Uuid::try_parse(wanted).is_ok() && wanted.eq_ignore_ascii_case(held))
}
