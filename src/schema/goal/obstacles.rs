//! Why a part cannot be added or changed by a script.

use std::collections::HashMap;

use crate::quirks::Ability;
use crate::schema::part::{Body, Column, Id, OwnerKind, Part};
use crate::schema::sides::Sides;
use crate::schema::statements::{create, in_words};

pub const VERSIONED: &str = "The server refuses this while the table is system-versioned. Turn that off, and change the table and its history by hand.";

pub struct Obstacles<'a> {
    sides: &'a Sides<'a>,
    pub includes_drops: bool,
    /// The target's parts that need each part.
    dependents: HashMap<&'a Id, Vec<&'a Part>>,
    /// The target's columns that have a `sole_role`, by their table and that role.
    role_holders: HashMap<(&'a Id, &'static str), Vec<&'a Part>>,
}

impl<'a> Obstacles<'a> {
    pub fn new(sides: &'a Sides<'a>, includes_drops: bool) -> Self {
        let mut role_holders: HashMap<_, Vec<&Part>> = HashMap::new();
        for part in &sides.target.parts {
            if let Some(role) = sole_role(part) {
                role_holders
                    .entry((&part.owner.id, role))
                    .or_default()
                    .push(part);
            }
        }
        Self {
            sides,
            includes_drops,
            dependents: sides.target.dependents(),
            role_holders,
        }
    }

    pub fn to_change(&self, old: &Part, new: &Part) -> Option<String> {
        let reason = match (&old.body, &new.body) {
            (Body::Column(before), Body::Column(after)) => {
                return self
                    .of_versioning(old)
                    .or_else(|| self.rival_of(new))
                    .or_else(|| self.to_column(before, after).map(str::to_owned))
                    .or_else(|| self.loss_by_altering(old, before));
            }
            (Body::Column(_), _) | (_, Body::Column(_)) => {
                "A stored column cannot become a computed one, nor the reverse, without moving its values."
            }
            (Body::Table(_), Body::Table(_)) => {
                "A period is added with its two columns and their first values, and dropped, by hand."
            }
            (Body::Table(_), _) if !self.includes_drops => {
                "A table with that name would have to be dropped."
            }
            (Body::Sequence(before), Body::Sequence(after))
                if before.sql_type != after.sql_type =>
            {
                "A sequence's type cannot be altered, and a new one would lose its place."
            }
            (Body::Versioning(_), _) => "Its history would stay behind in the old table.",
            (Body::Type(_), _) if !self.dependents_of(old).is_empty() => {
                "A type cannot be altered, and columns or modules use this one."
            }
            _ => return self.to_adding(new),
        };
        Some(reason.to_owned())
    }

    fn dependents_of(&self, part: &Part) -> &[&'a Part] {
        self.dependents.get(&part.id).map_or(&[], Vec::as_slice)
    }

    /// A key or a computed column would be dropped and added again around a change to this column.
    fn of_versioning(&self, column: &Part) -> Option<String> {
        let is_remade =
            |part: &&Part| part.is_primary_key() || matches!(part.body, Body::Computed(_));
        let is_barred =
            self.stays_versioned(column) && self.dependents_of(column).iter().any(is_remade);
        is_barred.then(|| VERSIONED.to_owned())
    }

    /// What no script covers of the column, or of the indexes and constraints on it.
    fn loss_by_altering(&self, part: &Part, column: &Column) -> Option<String> {
        let what = match &part.uncovered {
            Some(what) if column.generation.is_none() => what,
            _ => {
                let mut named = self
                    .dependents_of(part)
                    .iter()
                    .filter(|it| it.name().is_some());
                named.find_map(|it| it.uncovered.as_ref())?
            }
        };
        Some(format!(
            "Altering it, or making its indexes anew, would lose {what}."
        ))
    }

    fn to_column(&self, before: &Column, after: &Column) -> Option<&'static str> {
        let is_row_version = |column: &Column| column.type_name == "rowversion";
        if before.generation != after.generation || is_row_version(before) || is_row_version(after)
        {
            Some("How the server fills in a column can be changed only by making its table anew.")
        } else if self.sides.target.engine.lacks(Ability::AlterNullability)
            && before.is_nullable != after.is_nullable
        {
            Some("This server cannot alter whether a column takes NULL.")
        } else {
            None
        }
    }

    pub fn to_adding(&self, part: &Part) -> Option<String> {
        let is_new_table = self
            .sides
            .target
            .get(&part.owner.id)
            .is_none_or(|it| it.owner.kind != OwnerKind::Table);
        if self.stays_versioned(part) && is_barred_by_versioning(part) {
            return Some(VERSIONED.to_owned());
        }
        match &part.body {
            Body::Column(column) if !is_new_table => {
                if let Some(reason) = self.rival_of(part) {
                    return Some(reason);
                }
                let is_period = column
                    .generation
                    .as_ref()
                    .is_some_and(|clause| clause.starts_with("GENERATED"));
                let has_value = column.is_nullable
                    || column.generation.is_some()
                    || column.type_name == "rowversion"
                    || self
                        .sides
                        .source
                        .get(&part.id.child("default", ""))
                        .is_some();
                let reason = "It takes no NULL and has no default, so existing rows need a value first. Add it as NULL, fill it, and compare again.";
                if is_period {
                    return Some("It belongs to a period, which is added by hand.".to_owned());
                }
                (!has_value).then(|| reason.to_owned())
            }
            Body::Module(_) | Body::Synonym(_) => self.sides.refusal_of(&create(part, &[])),
            _ => None,
        }
    }

    /// Whether the part's table is system-versioned throughout the script.
    pub fn stays_versioned(&self, part: &Part) -> bool {
        let id = part.owner.id.child("versioning", "");
        self.sides.target.get(&id).is_some() && self.sides.source.get(&id).is_some()
    }

    /// Names the target's column that has this one's role. Columns are dropped last, so it would
    /// still be there.
    fn rival_of(&self, column: &Part) -> Option<String> {
        let role = sole_role(column)?;
        let holders = self.role_holders.get(&(&column.owner.id, role))?;
        let rival = holders.iter().find(|other| other.id != column.id)?;
        Some(format!(
            "A table takes one {role} column, and it has the {}. Once that is gone, compare again.",
            in_words(rival)
        ))
    }
}

/// What a column is that only one in a table can be.
fn sole_role(part: &Part) -> Option<&'static str> {
    match &part.body {
        Body::Column(column) if is_identity(column) => Some("identity"),
        Body::Column(column) if column.type_name == "rowversion" => Some("rowversion"),
        Body::Column(column) if column.is_row_guid => Some("ROWGUIDCOL"),
        _ => None,
    }
}

fn is_identity(column: &Column) -> bool {
    column
        .generation
        .as_ref()
        .is_some_and(|clause| clause.starts_with("IDENTITY"))
}

/// Whether a system-versioned table refuses to have it added. It has a primary key already.
fn is_barred_by_versioning(part: &Part) -> bool {
    match &part.body {
        Body::Column(column) => is_identity(column) || column.is_sparse || column.is_row_guid,
        Body::Computed(_) => true,
        _ => part.is_primary_key(),
    }
}
