//! Which of a table's columns are masked, and how.

use super::blocked::{Cause, Result};
use super::bypasses::outline_of;
use super::facts::{ColumnFacts, Facts, Kind, Object};
use super::known::Known;
use super::mask_sql::{TokenSpace, may_be_too_long, spelling, suited};
use crate::catalog::SqlType;
use crate::config::{Mask, Privacy};
use crate::text::same_name;
use crate::tsql::{ObjectName, Role, quote_if_needed};

const UNREAD_FORMULA: &str = "its formula may use a masked or hidden value, and this login cannot \
    read the formula until a DBA runs GRANT VIEW DEFINITION for its user";

#[derive(Debug, Clone)]
pub(super) struct Masked {
    pub column: String,
    pub mask: Mask,
    pub space: TokenSpace,
    /// The setting and the rule, for a refusal.
    pub rule: String,
    /// The column with its table, as replies name it.
    pub origin: String,
    pub holding: Holding,
    pub spelling: String,
    pub ignores_accents: bool,
    pub has_offset: bool,
    /// The column's type, if lookups are allowed on it.
    pub lookup_type: Option<SqlType>,
    /// Whether it is masked only because the login cannot read its formula.
    pub lacks_grant: bool,
    pub may_be_too_long: bool,
}

/// What a column holds. Only a view's can hold anything but masked values.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Holding {
    Masked,
    /// The tokens of columns that do not agree.
    Unlike,
    /// Real values too, or those of another mask.
    Mixed,
    /// Values that are computed from masked ones, and so are wrong.
    Computed,
}

impl Masked {
    fn new(
        known: &Known,
        object: &Object,
        facts: &ColumnFacts,
        (mask, rule): (Mask, String),
        space: TokenSpace,
    ) -> Self {
        let column = &facts.column;
        let mask = suited(mask, &column.sql_type);
        Self {
            column: column.name.clone(),
            mask,
            space,
            lacks_grant: rule == UNREAD_FORMULA,
            rule,
            holding: Holding::Masked,
            spelling: spelling(&column.sql_type, column.collation.as_deref()),
            ignores_accents: (column.collation.as_deref())
                .is_some_and(|it| it.to_ascii_uppercase().contains("_AI")),
            has_offset: column.sql_type.base() == "datetimeoffset",
            lookup_type: None,
            may_be_too_long: mask == Mask::Token && may_be_too_long(&column.sql_type),
            origin: format!(
                "{}.{}",
                known.shown(&object.name),
                quote_if_needed(&column.name)
            ),
        }
    }

    /// Whether equal values are masked alike in both.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let have_like_tokens = self.space == other.space && self.spelling == other.spelling;
        self.mask == other.mask && (self.mask != Mask::Token || have_like_tokens)
    }

    /// What a reader must know if its tokens are compared with one another.
    pub fn note_on_equality(&self) -> Option<String> {
        let origin = &self.origin;
        self.ignores_accents.then(|| {
            format!("The tokens of {origin} tell accents apart, though its collation does not.")
        })
    }

    /// What a reader must know of it, beside what holds for every mask.
    pub fn note(&self) -> Option<String> {
        let Self { origin, rule, .. } = self;
        match (self.mask, &self.space) {
            (Mask::Null, TokenSpace::Column { .. }) => {
                Some(format!("{origin} is given as NULL, since {rule}."))
            }
            (Mask::Token, TokenSpace::Column { .. }) => Some(format!(
                "{origin} is no stored column, so its tokens equal no other column's."
            )),
            _ => None,
        }
    }
}

/// The masks on a table, or those that name the columns of a view or a function.
pub(super) fn of(
    known: &Known,
    rules: &Privacy,
    object: &Object,
    facts: &Facts,
) -> Result<Vec<Masked>> {
    if rules.masks_classified && !facts.sees_classifications {
        return Err(Cause::NeedsClassifications.into());
    }
    let mut inherited = Vec::new();
    let mut original = None;
    if object.is_copy {
        let found = object.original.as_ref().and_then(|name| known.object(name));
        let (table, facts) = found
            .filter(|(table, _)| table.id != object.id)
            .ok_or(Cause::NeedsDefinitions)?;
        inherited = of(known, rules, table, facts)?;
        original = Some(table);
    }
    let own_space = |column: &ColumnFacts| TokenSpace::Column {
        database: facts.database.clone(),
        object_id: object.id,
        name: column.column.name.clone(),
    };

    let mut masks = Vec::new();
    for column in &object.columns {
        let name = &column.column.name;
        let rule =
            own_rule(rules, object, column).or_else(|| inherited_rule(name, original?, &inherited));
        let Some(rule) = rule else {
            continue;
        };
        let copied = inherited.iter().find(|it| same_name(&it.column, name));
        let is_stored = object.kind == Kind::Table && !object.is_copy && !column.is_derived();
        let space = match copied {
            Some(masked) => masked.space.clone(),
            None if is_stored => TokenSpace::Tables {
                database: facts.database.clone(),
            },
            None => own_space(column),
        };
        let mut masked = Masked::new(known, object, column, rule, space);
        // A history table stores what a formula gave.
        if masked.mask == Mask::Token && copied.is_some_and(|it| it.mask == Mask::Null) {
            masked.mask = Mask::Null;
        }
        if is_stored && allows_lookup(rules, object, column) {
            masked.lookup_type = Some(column.column.sql_type.clone());
        }
        masks.push(masked);
    }
    if object.kind == Kind::Table {
        // A formula cannot use another computed column, so one pass finds them all.
        let mut stored = masks.clone();
        stored.retain(|it| {
            !object
                .column(&it.column)
                .is_some_and(ColumnFacts::is_derived)
        });
        for column in object.columns.iter().filter(|it| it.is_derived()) {
            let Some(rule) = derived_rule(object, column, &stored) else {
                continue;
            };
            let derived = Masked::new(known, object, column, rule, own_space(column));
            match masks.iter_mut().find(|it| it.column == derived.column) {
                Some(own) if own.mask == Mask::Token => *own = derived,
                Some(_) => {}
                None => masks.push(derived),
            }
        }
    }
    Ok(masks)
}

fn allows_lookup(rules: &Privacy, table: &Object, facts: &ColumnFacts) -> bool {
    let name = &facts.column.name;
    let is_masked_by_role = |table: &ObjectName| {
        let schema = table.schema.as_deref().unwrap_or_default();
        rules
            .lookups
            .is_barred([schema, &table.name, name], facts.is_classified)
    };
    rules
        .lookups
        .lists([table.schema(), &table.name.name, name])
        && !([&table.name].into_iter().chain(&table.history)).any(is_masked_by_role)
}

/// A rule on a history table holds for its table too, since `FOR SYSTEM_TIME` reads one through the
/// other.
fn own_rule(rules: &Privacy, object: &Object, facts: &ColumnFacts) -> Option<(Mask, String)> {
    let mut names = [&object.name].into_iter().chain(&object.history);
    let matched = names
        .find_map(|table| rules.mask_of(table.schema.as_deref()?, &table.name, &facts.column.name));
    match matched {
        Some((rule, mask)) => Some((mask, format!("MSSQL_MASK_COLUMNS has {rule}"))),
        None if facts.is_classified => {
            Some((Mask::Token, "MSSQL_MASK_CLASSIFIED is set".to_owned()))
        }
        None => None,
    }
}

/// A change table keeps a column's old name after a rename, so one that its table lacks is masked.
fn inherited_rule(column: &str, original: &Object, masks: &[Masked]) -> Option<(Mask, String)> {
    if let Some(masked) = masks
        .iter()
        .find(|masked| same_name(&masked.column, column))
    {
        return Some((masked.mask, masked.rule.clone()));
    }
    let is_known = column.starts_with("__$")
        || original
            .columns
            .iter()
            .any(|facts| same_name(&facts.column.name, column));
    let first = masks.first().filter(|_| !is_known)?;
    Some((Mask::Token, first.rule.clone()))
}

/// For a column whose value may be made from a masked one, here or in another table.
///
/// It gets tokens only if it is made from nothing but columns that do. Otherwise the caller could
/// steer it through its other inputs, and watch which rows become equal.
fn derived_rule(table: &Object, facts: &ColumnFacts, masks: &[Masked]) -> Option<(Mask, String)> {
    let may_read_tables = facts.column.is_computed && facts.reads_tables != Some(0);
    let formula = facts.formula.as_deref().map(outline_of);
    let Some(Ok(formula)) = formula else {
        let rule = match masks.first() {
            Some(masked) if facts.is_column_set => {
                format!("it may hold {}, and {}", masked.column, masked.rule)
            }
            None if !may_read_tables => return None,
            _ => UNREAD_FORMULA.to_owned(),
        };
        return Some((Mask::Null, rule));
    };
    if may_read_tables
        && formula
            .mentions()
            .iter()
            .any(|it| it.role == Role::Function)
    {
        let rule = "it is computed by a function that may read any table";
        return Some((Mask::Null, rule.to_owned()));
    }
    let masked = masks.iter().find(|it| formula.may_name(&it.column))?;
    let has_token = |name: &str| {
        masks
            .iter()
            .any(|it| it.column == name && it.mask == Mask::Token)
    };
    let names = table.columns.iter().map(|it| it.column.name.as_str());
    let mut inputs = names.filter(|name| *name != facts.column.name && formula.may_name(name));
    let mask = if inputs.all(has_token) {
        Mask::Token
    } else {
        Mask::Null
    };
    let rule = format!("it is computed from {}, and {}", masked.column, masked.rule);
    Some((mask, rule))
}

/// The computed columns of the known tables that are masked only for want of a grant.
pub fn masked_for_want_of_grant(known: &Known, rules: &Privacy) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for (_, facts) in known.all() {
        if let Some(table) = facts.object() {
            let masks = of(known, rules, table, facts)?.into_iter();
            names.extend(masks.filter(|it| it.lacks_grant).map(|it| it.origin));
        }
    }
    names.sort();
    names.dedup();
    Ok(names)
}
