//! The entries of a FROM clause, as columns that names can find.

use super::analyst::{Analyst, STEPS_TO_KEEP, Text};
use super::catalog::{Described, Within};
use super::expressions::call_of;
use super::found::{
    Access, Clause, How, Origin, Rows, Source, SourceId, Value, ValueId, ViewColumn,
};
use super::relation::{Member, Relation};
use crate::text::same_name;
use crate::tsql::{Entry, Expr, Form, Join, Name, Pivot, Table, Work};

/// What an entry reads.
enum Input<'a> {
    Table(Described<'a>),
    Rows(Rows, Relation),
}

impl<'a> Analyst<'a> {
    pub fn entries(&mut self, entries: &[Entry]) -> Option<()> {
        let first = self.frame().len();
        for entry in entries {
            let own = self.frame().len();
            let first_source = self.found.sources.len();
            self.deeper(|analyst| analyst.entry(entry))?;
            let optional = match entry.join {
                Join::Listed | Join::Inner => own..own,
                Join::Left => own..self.frame().len(),
                Join::Right => first..own,
                Join::Full => first..self.frame().len(),
            };
            self.spend(optional.len())?;
            for position in optional {
                let source = self.frame()[position].source;
                self.found.sources[source].is_optional = true;
            }
            if let Some(condition) = &entry.on {
                let brought = first_source..self.found.sources.len();
                self.filter(condition, &Clause::On(entry.join, brought))?;
            }
        }
        Some(())
    }

    pub fn frame(&mut self) -> &mut Vec<Member> {
        let frames = &mut self.text.frames;
        frames.last_mut().expect("every block has a frame")
    }

    fn entry(&mut self, entry: &Entry) -> Option<()> {
        let (name, input) = match &entry.table {
            Table::Group(entries) => return self.entries(entries),
            Table::Named(name) => (Some(name), self.named(name)?),
            Table::Function(name, arguments) => {
                for argument in arguments {
                    self.used(argument, How::Passed)?;
                }
                (Some(name), self.named(name)?)
            }
            Table::Pivot(pivot) => (None, Input::Rows(Rows::Other, self.pivot(pivot)?)),
            table => {
                // Only `APPLY` lets it see the entries before it.
                let earlier = if entry.is_applied {
                    None
                } else {
                    self.text.frames.pop()
                };
                let relation = self.unnamed(table)?;
                self.text.frames.extend(earlier);
                (None, Input::of(relation))
            }
        };
        let member = self.member(name, entry.alias.as_ref(), &entry.column_list, input)?;
        self.frame().push(member);
        Some(())
    }

    /// The rows of a query or of `VALUES`.
    pub fn unnamed(&mut self, table: &Table) -> Option<Relation> {
        let rows = match table {
            Table::Query(query) => return self.rows_of(query),
            Table::Values(rows) => rows,
            _ => return Some(Relation::open()),
        };
        let mut relations = Vec::new();
        for row in rows {
            let values = self.values(row)?.into_iter();
            relations.push(Relation {
                columns: values.map(|value| (String::new(), value)).collect(),
                ..Relation::default()
            });
        }
        self.combined(relations)
    }

    /// A table that is in no FROM clause.
    pub fn lone_table(&mut self, name: &Name) -> Option<Member> {
        let input = self.named(name)?;
        self.member(Some(name), None, &[], input)
    }

    fn named(&mut self, name: &Name) -> Option<Input<'a>> {
        let mention = self.text.outline.mention_at(name.span);
        if let Some(cte) = mention.and_then(|mention| mention.cte) {
            let relation = self.text.ctes.get(&cte).cloned();
            return Some(Input::of(relation.unwrap_or_else(Relation::open)));
        }
        if name.is_local() {
            let key = name.last().to_lowercase();
            let relation = self.locals.get(&key).cloned();
            let relation = relation.unwrap_or_else(Relation::open);
            return Some(Input::Rows(Rows::Local(key), relation));
        }
        let Some(described) = self.catalog.find(name, self.place.text) else {
            return Some(Input::of(Relation::open()));
        };
        Some(match self.view(&described)? {
            Some(relation) => Input::of(relation),
            None => Input::Table(described),
        })
    }

    /// The columns of a view, unless it cannot be followed.
    fn view(&mut self, view: &Described<'a>) -> Option<Option<Relation>> {
        let Some(outline) = view.definition else {
            return Some(None);
        };
        self.spend(STEPS_TO_KEEP * outline.all().token_count())?;
        let Some(tree) = outline.module_tree() else {
            return Some(None);
        };
        let Work::Query(query) = &tree.work else {
            return Some(None);
        };
        let outer = std::mem::replace(&mut self.text, Text::of(outline));
        let mut relation = self.deeper(|analyst| {
            analyst.place.text = Within::View(view.id);
            analyst.ctes(&tree)?;
            analyst.rows_of(query)
        })?;
        self.text = outer;
        if outline.module().is_some_and(|(_, it)| it.lists_columns) {
            let names: Vec<String> = view.columns.iter().map(|it| it.to_string()).collect();
            relation = self.renamed(relation, &names)?;
        }
        for (name, value) in &relation.columns {
            if let Some(origin) = self.found.origin(*value) {
                self.found.view_columns.push(ViewColumn {
                    view: view.id,
                    name: name.clone(),
                    origin,
                });
            }
        }
        Some(Some(relation))
    }

    /// With these names by position, if there are any.
    pub fn renamed(&mut self, mut relation: Relation, names: &[String]) -> Option<Relation> {
        if names.is_empty() {
            return Some(relation);
        }
        let values = if relation.is_open || relation.columns.len() != names.len() {
            vec![self.add(Value::Unknown(relation.values().collect()))?; names.len()]
        } else {
            relation.values().collect()
        };
        relation.columns = names.iter().cloned().zip(values).collect();
        relation.is_open = false;
        relation.others.clear();
        Some(relation)
    }

    fn member(
        &mut self,
        name: Option<&Name>,
        alias: Option<&String>,
        column_list: &[String],
        input: Input,
    ) -> Option<Member> {
        let source = self.found.sources.len();
        let exposed = alias.map(String::as_str).or(name.map(Name::last));
        let exposed = exposed.unwrap_or_default().to_owned();
        if let Some(name) = name {
            self.place.span = name.span;
        }
        let (rows, relation) = match input {
            Input::Table(table) => (Rows::Table(table.id), self.table(source, &table)?),
            Input::Rows(rows, inner) => (rows, inner),
        };
        let mut relation = self.renamed(relation, column_list)?;
        if !matches!(rows, Rows::Table(_)) {
            for (position, (_, value)) in relation.columns.iter_mut().enumerate() {
                *value = self.add(Value::Column {
                    source,
                    position,
                    from: Some(*value),
                    // A temporary table has only some of its origin's rows.
                    origin: self
                        .found
                        .origin(*value)
                        .filter(|_| !name.is_some_and(Name::is_local)),
                })?;
            }
        }
        self.spend(STEPS_TO_KEEP + relation.others.len())?;
        self.found.sources.push(Source {
            rows,
            name: exposed.clone(),
            place: self.place,
            is_optional: false,
            access: Access::Read,
        });
        if let Some(block) = self.place.block {
            self.found.blocks[block].sources.push(source);
        }
        let schema = name.and_then(Name::schema).filter(|_| alias.is_none());
        Some(Member {
            source,
            name: exposed,
            schema: schema.map(str::to_owned),
            relation,
        })
    }

    fn table(&mut self, source: SourceId, table: &Described) -> Option<Relation> {
        let mut relation = Relation {
            is_open: table.is_open,
            ..Relation::default()
        };
        for (position, &name) in table.columns.iter().enumerate() {
            let value = self.add(Value::Column {
                source,
                position,
                from: None,
                origin: Some(Origin {
                    source,
                    table: table.id,
                    column: position,
                }),
            })?;
            relation.columns.push((name.to_owned(), value));
        }
        Some(relation)
    }

    fn pivot(&mut self, pivot: &Pivot) -> Option<Relation> {
        let outline = self.text.outline;
        self.open_block();
        self.entries(&pivot.input)?;
        let names: Vec<String> = pivot.names.iter().map(|&it| outline.name(it)).collect();
        let mut relation = self.star(&[])?;
        let mut made = Vec::new();
        let consumed: Vec<ValueId>;
        if pivot.is_unpivot {
            let column = |name: &String| self.column(std::slice::from_ref(name), Access::Read);
            consumed = names.iter().map(column).collect::<Option<_>>()?;
            let value = self.either(consumed.clone())?;
            // It leaves out the rows where that is NULL.
            let is_there = self.add(call_of("COUNT", vec![value]))?;
            self.note_use(is_there, How::Passed)?;
            made.push((last_name(&pivot.value), value));
            made.push((last_name(&pivot.key), self.add(Value::Unknown(Vec::new()))?));
        } else {
            let key = self.value(&pivot.key)?;
            self.note_use(key, How::Passed)?;
            let aggregate = self.value(&pivot.value)?;
            consumed = [self.found.inputs(aggregate), vec![key]].concat();
            made.extend(names.into_iter().map(|name| (name, aggregate)));
        }
        self.spend(relation.columns.len() * (consumed.len() + made.len()))?;
        relation.columns.retain(|(name, value)| {
            !consumed.contains(value) && !made.iter().any(|(new, _)| same_name(new, name))
        });
        if !pivot.is_unpivot {
            self.note_uses(&relation, &How::Grouped)?;
        }
        relation.columns.extend(made);
        self.text.frames.pop();
        Some(relation)
    }
}

impl Input<'_> {
    fn of(relation: Relation) -> Self {
        Self::Rows(relation.block.map_or(Rows::Other, Rows::Block), relation)
    }
}

fn last_name(column: &Expr) -> String {
    match &column.form {
        Form::Column(parts) => parts.last().cloned().unwrap_or_default(),
        _ => String::new(),
    }
}
