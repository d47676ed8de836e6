//! Follows a migration's renames, so that each statement is judged by what it will really meet.

use std::collections::HashMap;

use crate::catalog::{Named, Object};
use crate::guard::{Ddl, Statement};
use crate::text::same_name;
use crate::tsql::{ObjectName, name_parts};

/// What a statement's names stand for in the database as it is now.
#[derive(Default)]
pub struct Origin {
    /// One for each of its targets.
    pub objects: Vec<Option<Named>>,
    /// The statement, if it names a column, an index or a constraint that has another name now.
    pub with_present_names: Option<Ddl>,
    /// What it renames, if that is or belongs to an object which exists now.
    pub renamed: Option<Renamed>,
}

pub struct Renamed {
    pub object: Object,
    /// The column, index or statistics of that table, if it is not the object itself.
    pub part: Option<String>,
}

/// The renames so far, the latest last.
struct Renames<'a> {
    named: &'a HashMap<ObjectName, Named>,
    /// Each name that has changed hands, with the object that has it, if that exists now.
    objects: Vec<(ObjectName, Option<&'a Named>)>,
    parts: Vec<RenamedPart>,
}

struct RenamedPart {
    /// A constraint is renamed without its table being named.
    table: Option<i32>,
    old: String,
    new: String,
}

/// The objects that a statement may rename or move, or rename a part of.
pub fn objects_in(ddl: &Ddl) -> Vec<ObjectName> {
    let parts = old_name(ddl);
    let names = [as_object(&parts), as_table(&parts), ddl.transferred.clone()];
    names.into_iter().flatten().collect()
}

/// One for each statement. `named` must have what `objects_in` gives.
pub fn follow(statements: &[Statement], named: &HashMap<ObjectName, Named>) -> Vec<Origin> {
    let mut renames = Renames {
        named,
        objects: Vec::new(),
        parts: Vec::new(),
    };
    let mut origins = Vec::new();
    for statement in statements {
        let Some(ddl) = statement.ddl() else {
            origins.push(Origin::default());
            continue;
        };
        origins.push(renames.origin_of(ddl));
        renames.note(ddl, statement.is_conditional);
    }
    origins
}

impl<'a> Renames<'a> {
    fn find(&self, name: &ObjectName) -> Option<&'a Named> {
        let present = self.named.get(name);
        let schema = self.schema_of(name);
        let is_it = |(taken, _): &&(ObjectName, _)| {
            let schemas = schema.as_deref().zip(taken.schema.as_deref());
            same_name(&taken.name, &name.name) && schemas.is_none_or(|(a, b)| same_name(a, b))
        };
        match self.objects.iter().rfind(is_it) {
            Some((_, holder)) => *holder,
            None => present,
        }
    }

    /// `None` if it is not written, and no object has the name yet.
    fn schema_of(&self, name: &ObjectName) -> Option<String> {
        let present = self.named.get(name).map(|it| it.object.schema.clone());
        name.schema.clone().or(present)
    }

    fn origin_of(&self, ddl: &Ddl) -> Origin {
        let objects: Vec<_> = ddl
            .targets
            .iter()
            .map(|it| self.find(it).cloned())
            .collect();
        let tables: Vec<i32> = objects.iter().flatten().map(|it| it.object.id).collect();
        let mut present = ddl.clone();
        let mut has_changed = false;
        for part in self.parts.iter().rev() {
            let mut names = Vec::new();
            if part.table.is_some_and(|id| tables.contains(&id)) {
                names.extend(&mut present.dropped_columns);
                names.extend(&mut present.altered_column);
            }
            if part.table.is_none_or(|id| tables.contains(&id)) {
                names.extend(&mut present.dropped_parts);
            }
            for name in names.into_iter().filter(|name| same_name(name, &part.new)) {
                name.clone_from(&part.old);
                has_changed = true;
            }
        }
        Origin {
            objects,
            with_present_names: has_changed.then_some(present),
            renamed: self.renamed_by(ddl),
        }
    }

    fn renamed_by(&self, ddl: &Ddl) -> Option<Renamed> {
        let parts = old_name(ddl);
        let table = as_table(&parts).and_then(|name| self.find(&name));
        let object = as_object(&parts).and_then(|name| self.find(&name));
        // Three parts are far more often a column's name than an object's with its database.
        let (holder, part) = match (object, table) {
            (Some(object), _) if parts.len() < 3 => (object, None),
            (_, Some(table)) => (table, parts.last().cloned()),
            (object, None) => (object?, None),
        };
        let object = holder.object.clone();
        Some(Renamed { object, part })
    }

    fn note(&mut self, ddl: &Ddl, is_conditional: bool) {
        if let Some(old) = &ddl.transferred {
            let new = ObjectName::in_schema(&ddl.targets[0].name, &old.name);
            return self.note_move(old, new, is_conditional);
        }
        let parts = old_name(ddl);
        let (Some(old), Some(new)) = (parts.last(), &ddl.new_name) else {
            return;
        };
        match (self.renamed_by(ddl), as_object(&parts)) {
            (Some(Renamed { object, part: None }), Some(old)) => {
                let schema = old.schema.as_deref().unwrap_or(&object.schema);
                self.note_move(&old, ObjectName::in_schema(schema, new), is_conditional);
            }
            (of_table, _) => self.parts.push(RenamedPart {
                table: of_table.map(|it| it.object.id),
                old: old.clone(),
                new: new.clone(),
            }),
        }
    }

    /// A move that may not happen hides nothing that either name could lose.
    fn note_move(&mut self, old: &ObjectName, new: ObjectName, is_conditional: bool) {
        let holder = self.find(old);
        if !is_conditional {
            let freed = ObjectName {
                schema: self.schema_of(old),
                ..old.clone()
            };
            self.objects.push((freed, None));
        }
        if holder.is_some() {
            self.objects.push((new, holder));
        }
    }
}

/// The parts of the name that `sp_rename` is given. It has none if this is another statement.
fn old_name(ddl: &Ddl) -> Vec<String> {
    let (Some(_), [written]) = (&ddl.new_name, &ddl.targets[..]) else {
        return Vec::new();
    };
    if let Some(parts) = name_parts(&written.name) {
        return parts;
    }
    // The procedure also takes a name with spaces, or a reserved word, without its quotes.
    let unquoted = |part: &str| part.trim_matches(['[', ']', '"']).to_owned();
    written.name.split('.').map(unquoted).collect()
}

/// The name as an object's. Any database in it is the current one.
fn as_object(parts: &[String]) -> Option<ObjectName> {
    let last_two = &parts[parts.len().saturating_sub(2)..];
    (!parts.is_empty()).then(|| ObjectName::from_parts(last_two.to_vec()))
}

/// The table in the name, if that is a column's or an index's.
fn as_table(parts: &[String]) -> Option<ObjectName> {
    as_object(parts.split_last()?.1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::guard::{Reach, Script};

    /// What the last statement meets, where only `dbo.t` exists.
    fn last_origin(text: &str) -> Origin {
        let row = json!({"position": 0, "id": 1, "schema": "dbo", "name": "t", "kind": "U"});
        let table: Named = serde_json::from_value(row).unwrap();
        let named = ["t", "dbo.t"].map(|name| (ObjectName::parse(name), table.clone()));
        let script = Script::check(text, Reach::Schema, None).unwrap();
        follow(script.statements(), &named.into()).pop().unwrap()
    }

    #[test]
    fn an_object_is_followed_through_renames_and_transfers() {
        for (text, is_lost) in [
            ("EXEC sp_rename 't', 'old'; DROP TABLE old", true),
            ("EXEC sp_rename 'Shop.dbo.t', 'old'; DROP TABLE old", true),
            ("EXEC sp_rename 't', 'old'; DROP TABLE a.old", false),
            ("ALTER SCHEMA a TRANSFER t; DROP TABLE a.t", true),
            (
                "ALTER SCHEMA a TRANSFER OBJECT::dbo.t; EXEC sp_rename 'a.t', 'old'; DROP TABLE a.old",
                true,
            ),
            ("ALTER SCHEMA a TRANSFER TYPE::dbo.t; DROP TABLE a.t", false),
        ] {
            assert_eq!(last_origin(text).objects[0].is_some(), is_lost, "{text}");
        }
    }

    #[test]
    fn a_new_table_that_is_renamed_is_not_taken_for_a_column() {
        let origin = last_origin("EXEC sp_rename 'made', 'c'; ALTER TABLE t DROP COLUMN c");
        assert!(origin.with_present_names.is_none());
    }
}
