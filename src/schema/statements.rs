//! The T-SQL that makes, alters and drops each kind of part.

use super::part::{Body, Column, Constraint, Description, Module, Name, OwnerKind, Part};
use crate::quirks::{Ability, Engine};
use crate::tsql::{ObjectName, quote_if_needed, unbound, with_verb};

/// What follows a column's name.
pub fn column_clause(column: &Column) -> String {
    let mut clause = type_clause(column);
    clause += if column.is_sparse { " SPARSE" } else { "" };
    clause.extend(
        column
            .generation
            .iter()
            .map(|generation| format!(" {generation}")),
    );
    clause += nullability(column);
    clause
        + if column.is_row_guid {
            " ROWGUIDCOL"
        } else {
            ""
        }
}

fn type_clause(column: &Column) -> String {
    match &column.collation {
        Some(collation) => format!("{} COLLATE {collation}", column.type_name),
        None => column.type_name.clone(),
    }
}

fn nullability(column: &Column) -> &'static str {
    if column.is_nullable {
        " NULL"
    } else {
        " NOT NULL"
    }
}

/// Whether a new table's own statement can hold the part.
pub fn is_inline(part: &Part) -> bool {
    match &part.body {
        Body::Column(_) | Body::Computed(_) | Body::Default(_) | Body::Versioning(_) => true,
        Body::Index(index) => index.is_constraint && !index.is_disabled,
        Body::Check(check) => {
            check.is_trusted
                && !check.is_disabled
                && part.needs.iter().all(|id| id.is_within(&part.owner.id))
        }
        _ => false,
    }
}

/// The list in parentheses. A table type takes its indexes there too, and no names for its constraints.
pub fn table_body(parts: &[&Part], is_type: bool) -> String {
    let position = |part: &&Part| match &part.body {
        Body::Column(_) | Body::Computed(_) => (0, part.rank().1, None),
        Body::Index(index) => (
            if index.kind.starts_with("PRIMARY") {
                1
            } else {
                2
            },
            0,
            Some(part.id.clone()),
        ),
        _ => (3, 0, Some(part.id.clone())),
    };
    let mut sorted = parts.to_vec();
    sorted.sort_by_cached_key(position);
    let mut lines = Vec::new();
    for part in sorted {
        let name = match part.name() {
            Some(name) if !is_type => constraint_name(name),
            _ => String::new(),
        };
        lines.push(match &part.body {
            Body::Column(_) | Body::Computed(_) => column_with_default(part, parts, is_type),
            Body::Index(index) if !index.is_constraint => {
                format!(
                    "INDEX {} {}{}",
                    quote_if_needed(&index.name.text),
                    index.kind,
                    index.clause
                )
            }
            Body::Index(index) => format!("{name}{}{}", index.kind, index.clause),
            Body::Check(check) => format!("{name}{}", check.clause),
            Body::Table(Some(period)) => format!("PERIOD FOR SYSTEM_TIME ({period})"),
            _ => continue,
        });
    }
    format!("(\n    {}\n)", lines.join(",\n    "))
}

/// `parts` may hold its default.
fn column_with_default(column: &Part, parts: &[&Part], is_type: bool) -> String {
    let mut text = match &column.body {
        Body::Column(own) => format!("{} {}", quote_if_needed(&own.name), column_clause(own)),
        Body::Computed(own) => format!("{} AS {}", quote_if_needed(&own.name), own.formula),
        _ => String::new(),
    };
    for part in parts {
        if let Body::Default(default) = &part.body
            && part.id.is_within(&column.id)
        {
            let name = if is_type {
                String::new()
            } else {
                constraint_name(&default.name)
            };
            text += &format!(" {name}DEFAULT {}", default.value);
        }
    }
    text
}

fn constraint_name(name: &Name) -> String {
    if name.is_given {
        format!("CONSTRAINT {} ", quote_if_needed(&name.text))
    } else {
        String::new()
    }
}

/// `inline` are the parts that a new table or column brings with it.
pub fn create(part: &Part, inline: &[&Part]) -> Vec<String> {
    let name = &part.owner.name;
    let add = |clause: String| format!("ALTER TABLE {name} ADD {clause};");
    vec![match &part.body {
        Body::Schema => format!("CREATE SCHEMA {name};"),
        Body::Type(clause) => format!("CREATE TYPE {name} {clause};"),
        Body::Sequence(it) => format!(
            "CREATE SEQUENCE {name} AS {} START WITH {} {};",
            it.sql_type, it.start, it.options
        ),
        Body::Synonym(base) => format!("CREATE SYNONYM {name} FOR {base};"),
        Body::Table(_) => {
            let all: Vec<&Part> = inline.iter().copied().chain([part]).collect();
            let versioning = inline.iter().find_map(|part| match &part.body {
                Body::Versioning(history) => {
                    Some(format!(" WITH {}", versioning_on(history.as_ref())))
                }
                _ => None,
            });
            format!(
                "CREATE TABLE {name} {}{};",
                table_body(&all, false),
                versioning.unwrap_or_default()
            )
        }
        Body::Column(_) | Body::Computed(_) => add(column_with_default(part, inline, false)),
        Body::Default(it) => add(format!(
            "{}DEFAULT {} FOR {}",
            constraint_name(&it.name),
            it.value,
            quote_if_needed(&it.column)
        )),
        Body::Check(constraint) | Body::ForeignKey(constraint) => {
            return add_constraint(name, constraint);
        }
        Body::Index(index) => {
            let own_name = quote_if_needed(&index.name.text);
            let made = match (index.is_constraint, index.is_disabled) {
                (true, true) => add(format!(
                    "CONSTRAINT {own_name} {}{}",
                    index.kind, index.clause
                )),
                (true, false) => add(format!(
                    "{}{}{}",
                    constraint_name(&index.name),
                    index.kind,
                    index.clause
                )),
                (false, _) => format!(
                    "CREATE {} INDEX {own_name} ON {name}{};",
                    index.kind, index.clause
                ),
            };
            let disabled = index
                .is_disabled
                .then(|| format!("ALTER INDEX {own_name} ON {name} DISABLE;"));
            return [made].into_iter().chain(disabled).collect();
        }
        Body::Statistics(it) => format!(
            "CREATE STATISTICS {} ON {name} {};",
            quote_if_needed(&it.name),
            it.clause
        ),
        Body::Versioning(history) => format!(
            "ALTER TABLE {name} SET {};",
            versioning_on(history.as_ref())
        ),
        Body::Module(module) => return define("CREATE", name, module, &module.text),
        Body::Disabled(table) => format!(
            "ALTER TABLE {table} DISABLE TRIGGER {};",
            quote_if_needed(&name.name)
        ),
        Body::Description(description) => describe("add", part, description),
    }]
}

fn add_constraint(table: &ObjectName, constraint: &Constraint) -> Vec<String> {
    let Constraint {
        name,
        clause,
        is_trusted,
        is_disabled,
    } = constraint;
    let check = if *is_trusted && !is_disabled {
        ""
    } else {
        " WITH NOCHECK"
    };
    if !is_disabled {
        return vec![format!(
            "ALTER TABLE {table}{check} ADD {}{clause};",
            constraint_name(name)
        )];
    }
    // It cannot be turned off without a name.
    let name = quote_if_needed(&name.text);
    vec![
        format!("ALTER TABLE {table}{check} ADD CONSTRAINT {name} {clause};"),
        format!("ALTER TABLE {table} NOCHECK CONSTRAINT {name};"),
    ]
}

fn versioning_on(history: Option<&ObjectName>) -> String {
    let history = history.map(|name| format!(" (HISTORY_TABLE = {name})"));
    format!("(SYSTEM_VERSIONING = ON{})", history.unwrap_or_default())
}

fn define(verb: &str, name: &ObjectName, module: &Module, text: &str) -> Vec<String> {
    let text = with_verb(verb, text, name);
    let set = |state: &'static str| {
        module
            .options_off
            .iter()
            .map(move |option| format!("SET {option} {state};"))
    };
    set("OFF")
        .chain([text.trim().to_owned()])
        .chain(set("ON"))
        .collect()
}

fn describe(verb: &str, part: &Part, description: &Description) -> String {
    let owner = &part.owner;
    let mut arguments = vec![("name", "MS_Description")];
    if verb != "drop" {
        arguments.push(("value", &description.text));
    }
    let kind = owner.kind.to_string().to_uppercase();
    arguments.extend([
        ("level0type", "SCHEMA"),
        ("level0name", owner.schema()),
        ("level1type", &kind),
        ("level1name", &owner.name.name),
    ]);
    if let Some(column) = &description.column {
        arguments.extend([("level2type", "COLUMN"), ("level2name", column)]);
    }
    let passed: Vec<String> = arguments
        .iter()
        .map(|(name, value)| format!("@{name} = {}", literal(value)))
        .collect();
    format!("EXEC sp_{verb}extendedproperty {};", passed.join(", "))
}

/// A backslash before a line break would join the lines, unless it is doubled along with the break.
fn literal(text: &str) -> String {
    let text = text
        .replace('\'', "''")
        .replace("\\\r\n", "\\\\\r\n\r\n")
        .replace("\\\n", "\\\\\n\n");
    format!("N'{text}'")
}

pub fn drop(part: &Part, engine: Engine) -> String {
    let name = &part.owner.name;
    let from_table =
        |kind: &str, own: &str| format!("ALTER TABLE {name} DROP {kind} {};", quote_if_needed(own));
    match &part.body {
        Body::Column(Column { name, .. }) | Body::Computed(super::part::Computed { name, .. }) => {
            from_table("COLUMN", name)
        }
        Body::Default(default) if engine.lacks(Ability::DropDefaults) => format!(
            "ALTER TABLE {name} ADD DEFAULT NULL FOR {};",
            quote_if_needed(&default.column)
        ),
        Body::Default(default) => from_table("CONSTRAINT", &default.name.text),
        Body::Check(it) | Body::ForeignKey(it) => from_table("CONSTRAINT", &it.name.text),
        Body::Index(index) if index.is_constraint => from_table("CONSTRAINT", &index.name.text),
        Body::Index(index) => format!(
            "DROP INDEX {} ON {name};",
            quote_if_needed(&index.name.text)
        ),
        Body::Statistics(it) => format!("DROP STATISTICS {name}.{};", quote_if_needed(&it.name)),
        Body::Versioning(_) => format!("ALTER TABLE {name} SET (SYSTEM_VERSIONING = OFF);"),
        Body::Disabled(table) => format!(
            "ALTER TABLE {table} ENABLE TRIGGER {};",
            quote_if_needed(&name.name)
        ),
        Body::Description(description) => describe("drop", part, description),
        Body::Schema
        | Body::Type(_)
        | Body::Sequence(_)
        | Body::Synonym(_)
        | Body::Table(_)
        | Body::Module(_) => {
            format!(
                "DROP {} {name};",
                part.owner.kind.to_string().to_uppercase()
            )
        }
    }
}

/// Whether it can become `new` without being dropped, and so keep its data or its grants.
pub fn is_alterable(old: &Part, new: &Part, engine: Engine) -> bool {
    // The last thing that a trigger comes after is its table.
    let has_moved = old.owner.kind == OwnerKind::Trigger && old.after.last() != new.after.last();
    match (&old.body, &new.body) {
        (Body::Module(old), Body::Module(new)) => {
            old.code == new.code
                && !has_moved
                && (engine.can(Ability::AlterAnyModule) || old.code == "P")
        }
        (Body::Column(_), Body::Column(_))
        | (Body::Sequence(_), Body::Sequence(_))
        | (Body::Table(_), Body::Table(_)) => true,
        _ => false,
    }
}

/// Lets go of what an alterable part holds, so that this can be changed.
pub fn release(part: &Part) -> Vec<String> {
    match &part.body {
        Body::Module(module) if module.is_schema_bound => {
            define("ALTER", &part.owner.name, module, &unbound(&module.text))
        }
        _ => Vec::new(),
    }
}

pub fn alter(old: &Part, new: &Part, engine: Engine) -> Vec<String> {
    let name = &new.owner.name;
    match (&old.body, &new.body) {
        (_, Body::Module(module)) => define("ALTER", name, module, &module.text),
        (_, Body::Sequence(sequence)) => {
            vec![format!("ALTER SEQUENCE {name} {};", sequence.options)]
        }
        (Body::Column(old), Body::Column(new)) => {
            let column = format!(
                "ALTER TABLE {name} ALTER COLUMN {}",
                quote_if_needed(&new.name)
            );
            let mut statements = Vec::new();
            statements.extend(
                (old.is_row_guid && !new.is_row_guid).then(|| format!("{column} DROP ROWGUIDCOL;")),
            );
            if (type_clause(old), old.is_nullable, old.is_sparse)
                != (type_clause(new), new.is_nullable, new.is_sparse)
            {
                let nullability = if engine.can(Ability::AlterNullability) {
                    nullability(new)
                } else {
                    ""
                };
                let sparse = if new.is_sparse { " SPARSE" } else { "" };
                statements.push(format!(
                    "{column} {}{sparse}{nullability};",
                    type_clause(new)
                ));
            }
            statements.extend(
                (new.is_row_guid && !old.is_row_guid).then(|| format!("{column} ADD ROWGUIDCOL;")),
            );
            statements
        }
        _ => Vec::new(),
    }
}

/// Gives a constraint or an index the name of `new`.
pub fn rename(old: &Part, new: &Part) -> Option<String> {
    let (from, to) = (
        quote_if_needed(&old.name()?.text),
        literal(&new.name()?.text),
    );
    let (qualifier, kind) = match &old.body {
        Body::Index(_) => (old.owner.name.to_string(), "INDEX"),
        _ => (quote_if_needed(old.owner.schema()), "OBJECT"),
    };
    Some(format!(
        "EXEC sp_rename {}, {to}, N'{kind}';",
        literal(&format!("{qualifier}.{from}"))
    ))
}

/// The part in a few words, for a list of differences.
pub fn in_words(part: &Part) -> String {
    let named = |noun: &str, name: &Name| {
        if name.is_given {
            format!("{noun} {}", quote_if_needed(&name.text))
        } else {
            noun.to_owned()
        }
    };
    let state = |it: &Constraint| match (it.is_disabled, it.is_trusted) {
        (true, _) => ", disabled",
        (false, false) => ", not trusted",
        (false, true) => "",
    };
    match &part.body {
        Body::Column(_) | Body::Computed(_) => {
            format!("column {}", column_with_default(part, &[], false))
        }
        Body::Default(it) => format!(
            "{} {} for {}",
            named("default", &it.name),
            it.value,
            quote_if_needed(&it.column)
        ),
        Body::Check(it) | Body::ForeignKey(it) => format!(
            "{} {}{}",
            named("constraint", &it.name),
            it.clause,
            state(it)
        ),
        Body::Index(it) => {
            let noun = if it.is_constraint {
                "constraint"
            } else {
                "index"
            };
            format!(
                "{} {}{}{}",
                named(noun, &it.name),
                it.kind,
                it.clause,
                if it.is_disabled { ", disabled" } else { "" }
            )
        }
        Body::Statistics(it) => format!("statistics {} {}", quote_if_needed(&it.name), it.clause),
        Body::Versioning(history) => versioning_on(history.as_ref()),
        Body::Disabled(_) => "DISABLE".to_owned(),
        Body::Description(it) => {
            let column = it
                .column
                .as_ref()
                .map(|name| format!(" of {}", quote_if_needed(name)));
            format!(
                "description{} {}",
                column.unwrap_or_default(),
                literal(&it.text)
            )
        }
        Body::Table(Some(period)) => format!("table with the period ({period})"),
        Body::Type(clause) => format!("type {}", crate::text::one_line(clause)),
        Body::Sequence(it) => format!("sequence {} {}", it.sql_type, it.options),
        Body::Synonym(base) => format!("synonym for {base}"),
        Body::Module(it) if !it.options_off.is_empty() => format!(
            "{} with {} off",
            part.owner.kind,
            it.options_off.join(" and ")
        ),
        Body::Schema | Body::Table(None) | Body::Module(_) => part.owner.kind.to_string(),
    }
}
