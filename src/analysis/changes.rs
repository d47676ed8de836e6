//! An INSERT, an UPDATE, a DELETE or a MERGE: which columns it writes, and what a local table then holds.

use super::analyst::{Analyst, STEPS_TO_KEEP};
use super::expressions::call_of;
use super::found::{Access, Clause, How, Rows, Value, ValueId};
use super::relation::{Member, Relation};
use crate::text::same_name;
use crate::tsql::{Change, Form, Span};

impl Analyst<'_> {
    /// With `may_repeat`, an earlier statement could see what this one stores.
    pub fn change(&mut self, change: &Change, may_repeat: bool) -> Option<()> {
        self.open_block();
        self.entries(&change.from)?;
        // An insert's rows cannot see its target.
        let inserted = match &change.inserted {
            Some((columns, rows)) => Some((columns, self.unnamed(rows)?)),
            None => None,
        };
        let target = self.target(change)?;
        let source = &mut self.found.sources[target.source];
        source.access = Access::Write;
        source.place.span = change.target.span;
        let local = match &source.rows {
            Rows::Local(name) => Some(name.clone()),
            _ => None,
        };

        let mut stored = Vec::new();
        for (column, value) in &change.assignments {
            let value = self.value(value)?;
            let name = match column.as_ref().map(|it| (it.span, &it.form)) {
                Some((span, Form::Column(_))) => Some(self.write(&target, span.last())?),
                _ => None,
            };
            stored.push((name, value));
        }
        if let Some((columns, rows)) = inserted {
            stored.extend(self.insert(&target, columns, rows)?);
        }
        for (column, value) in stored {
            if may_repeat || local.is_none() || column.is_none() {
                self.note_use(value, How::Passed)?;
            }
            if let (Some(table), Some(column)) = (&local, column) {
                self.store(table, &column, value)?;
            }
        }

        if let Some(filter) = &change.filter {
            self.filter(filter, &Clause::Where)?;
        }
        for condition in &change.conditions {
            self.filter(condition, &Clause::Other)?;
        }
        if !change.output.is_empty() {
            self.output(change, &target)?;
        }
        self.text.frames.pop();
        Some(())
    }

    /// The entry of its FROM clause that it changes, or else a new one.
    fn target(&mut self, change: &Change) -> Option<Member> {
        let outline = self.text.outline;
        let target = &change.target;
        let mut members = self.frame().clone();
        let is_its_table = |member: &Member| {
            let written = self.found.sources[member.source].place.span;
            !written.is_empty() && same_name(&outline.name(written.last()), target.last())
        };
        let position = members
            .iter()
            .position(|member| member.fits(&target.parts))
            .or_else(|| members.iter().position(is_its_table));
        if let Some(position) = position {
            return Some(members.swap_remove(position));
        }
        let member = self.lone_table(target)?;
        self.frame().push(member.clone());
        Some(member)
    }

    /// Notes that a column is written, and gives its name.
    fn write(&mut self, target: &Member, column: Span) -> Option<String> {
        let name = self.text.outline.name(column);
        self.place.span = column;
        self.spend(target.relation.columns.len())?;
        let mut columns = target.relation.columns.iter();
        if let Some((_, value)) = columns.find(|(own, _)| same_name(own, &name)) {
            self.note_reference(*value, Access::Write)?;
        }
        Some(name)
    }

    /// Each column with what goes into it. An empty name stands for any column.
    fn insert(
        &mut self,
        target: &Member,
        columns: &[Span],
        rows: Relation,
    ) -> Option<Vec<(Option<String>, ValueId)>> {
        if columns.is_empty() {
            self.place.span = self.found.sources[target.source].place.span;
            for (_, value) in &target.relation.columns {
                self.note_reference(*value, Access::Write)?;
            }
            let any = self.add(Value::Unknown(rows.values().collect()))?;
            return Some(vec![(Some(String::new()), any)]);
        }
        let names = columns.iter().map(|&column| self.write(target, column));
        let names: Vec<String> = names.collect::<Option<_>>()?;
        let columns = self.renamed(rows, &names)?.columns.into_iter();
        Some(columns.map(|(name, value)| (Some(name), value)).collect())
    }

    /// From now on a local table's column may hold this value too.
    fn store(&mut self, table: &str, column: &str, value: ValueId) -> Option<()> {
        let mut relation = self.locals.remove(table).unwrap_or_else(Relation::open);
        self.spend(relation.values().count())?;
        let mut is_listed = false;
        for (name, held) in &mut relation.columns {
            if column.is_empty() || same_name(name, column) {
                *held = self.either(vec![*held, value])?;
                is_listed = true;
            }
        }
        if column.is_empty() {
            relation.others.push(value);
        } else if !is_listed {
            let held = self.either([&relation.others[..], &[value]].concat())?;
            relation.columns.push((column.to_owned(), held));
        }
        self.keep_local(table, relation)
    }

    /// A column that nothing has filled may be computed from the others.
    pub fn keep_local(&mut self, table: &str, mut relation: Relation) -> Option<()> {
        if self.has_formulas {
            let computed = self.add(call_of("AS", relation.values().collect()))?;
            relation.others = vec![computed];
            relation.is_open = true;
        }
        self.locals.insert(table.to_owned(), relation);
        Some(())
    }

    /// `OUTPUT` may go into a table, so its values are not followed.
    fn output(&mut self, change: &Change, target: &Member) -> Option<()> {
        let relation = match &self.found.sources[target.source].rows {
            Rows::Local(name) => self.locals.get(name).unwrap_or(&target.relation).clone(),
            _ => target.relation.clone(),
        };
        self.spend(STEPS_TO_KEEP * relation.values().count())?;
        for name in ["inserted", "deleted"] {
            self.frame().push(Member {
                source: target.source,
                name: name.to_owned(),
                schema: None,
                relation: relation.clone(),
            });
        }
        let output = self.items(&change.output)?;
        self.note_uses(&output, &How::Passed)
    }
}
