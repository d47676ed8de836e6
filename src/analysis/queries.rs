//! A query as the columns that it gives, and the uses that decide its rows.

use super::analyst::Analyst;
use super::expressions::call_of;
use super::found::{Block, BlockId, Clause, How, Value, ValueId};
use super::relation::Relation;
use crate::text::same_name;
use crate::tsql::{Branch, Constant, Expr, Form, Item, Query, Select};

impl Analyst<'_> {
    /// Of a query inside another, where `FOR JSON` gives one value.
    pub fn rows_of(&mut self, query: &Query) -> Option<Relation> {
        let relation = self.query(query)?;
        if !query.serializes {
            return Some(relation);
        }
        self.found.serializes = true;
        let text = self.add(call_of("FOR", relation.values().collect()))?;
        Some(Relation {
            columns: vec![(String::new(), text)],
            ..Relation::default()
        })
    }

    pub fn query(&mut self, query: &Query) -> Option<Relation> {
        self.deeper(|analyst| match &query.branches[..] {
            [Branch::Select(only)] => analyst.select(only, Some(query)),
            branches => {
                let mut relations = Vec::new();
                for branch in branches {
                    relations.push(match branch {
                        Branch::Select(select) => analyst.deeper(|it| it.select(select, None))?,
                        Branch::Query(query) => analyst.query(query)?,
                    });
                }
                analyst.place.block = None;
                let mut all = analyst.combined(relations)?;
                if query.compares_rows {
                    analyst.note_uses(&all, &How::Matched)?;
                }
                if query.has_offset {
                    all.block = None;
                }
                analyst.order(&query.order_by, &all, query.has_offset)?;
                Some(all)
            }
        })
    }

    /// The rows of them all, under the names of the first.
    pub fn combined(&mut self, mut relations: Vec<Relation>) -> Option<Relation> {
        if relations.len() < 2 {
            return Some(relations.pop().unwrap_or_default());
        }
        let width = relations[0].columns.len();
        let are_aligned = relations
            .iter()
            .all(|it| !it.is_open && it.columns.len() == width);
        let mut all = Relation {
            block: None,
            ..relations[0].clone()
        };
        if !are_aligned {
            let any = relations.iter().flat_map(Relation::values).collect();
            let any = self.add(Value::Unknown(any))?;
            all.columns.iter_mut().for_each(|column| column.1 = any);
            all.others = vec![any];
            return Some(all);
        }
        for (position, column) in all.columns.iter_mut().enumerate() {
            column.1 = self.either(relations.iter().map(|it| it.columns[position].1).collect())?;
        }
        Some(all)
    }

    /// Starts a block, with a FROM clause that its caller must take off again.
    pub fn open_block(&mut self) -> BlockId {
        let block = self.found.blocks.len();
        self.found.blocks.push(Block::default());
        self.place.block = Some(block);
        self.text.frames.push(Vec::new());
        block
    }

    /// `whole` is the query of which it is the only select.
    pub fn select(&mut self, select: &Select, whole: Option<&Query>) -> Option<Relation> {
        let block = self.open_block();
        let picks_rows = select.has_top || whole.is_some_and(|query| query.has_offset);
        self.found.blocks[block].is_aggregated = !select.group_by.is_empty();
        self.found.blocks[block].drops_rows = picks_rows || select.is_distinct;

        self.entries(&select.from)?;
        if let Some(filter) = &select.filter {
            self.filter(filter, &Clause::Where)?;
        }
        for key in &select.group_by {
            self.used(key, How::Grouped)?;
        }
        if let Some(having) = &select.having {
            self.filter(having, &Clause::Other)?;
        }
        for other in &select.others {
            self.used(other, How::Passed)?;
        }
        let mut relation = self.items(&select.items)?;
        relation.block = Some(block);
        if select.is_distinct {
            self.note_uses(&relation, &How::Grouped)?;
        }
        if let Some(query) = whole {
            self.order(&query.order_by, &relation, picks_rows)?;
        }
        self.text.frames.pop();
        Some(relation)
    }

    pub fn items(&mut self, items: &[Item]) -> Option<Relation> {
        let mut relation = Relation::default();
        for item in items {
            self.place.span = item.value.span;
            if let Form::Star(qualifier) = &item.value.form {
                let all = self.star(qualifier)?;
                relation.columns.extend(all.columns);
                relation.others.extend(all.others);
                relation.is_open |= all.is_open;
                continue;
            }
            if item.sets_variable {
                self.used(&item.value, How::Passed)?;
                continue;
            }
            let value = self.value(&item.value)?;
            let own_name = match &item.value.form {
                Form::Column(parts) => parts.last(),
                _ => {
                    self.found.computed_items.push(value);
                    None
                }
            };
            let name = item.name.as_ref().or(own_name);
            relation
                .columns
                .push((name.cloned().unwrap_or_default(), value));
        }
        Some(relation)
    }

    fn order(&mut self, keys: &[Expr], outputs: &Relation, picks_rows: bool) -> Option<()> {
        for key in keys {
            self.spend(outputs.columns.len())?;
            let value = match self.output_for(key, outputs)? {
                Some(output) => output,
                None => self.value(key)?,
            };
            self.note_use(value, How::Ordered { picks_rows })?;
        }
        Some(())
    }

    /// The output that a key of `ORDER BY` means by its name or its position, if it means one.
    fn output_for(&mut self, key: &Expr, outputs: &Relation) -> Option<Option<ValueId>> {
        let is_of_one_select = self.place.block.is_some();
        let found = match &key.form {
            Form::Column(parts) if parts.len() == 1 || !is_of_one_select => {
                let mut columns = outputs.columns.iter();
                columns.find(|(name, _)| same_name(name, &parts[parts.len() - 1]))
            }
            Form::Constant(Constant::Number(digits)) if !outputs.is_open => {
                let number: usize = digits.parse().unwrap_or_default();
                outputs.columns.get(number.wrapping_sub(1))
            }
            _ => None,
        };
        let is_position = matches!(key.form, Form::Constant(Constant::Number(_)));
        Some(match found {
            Some((_, value)) => Some(*value),
            None if is_of_one_select && !is_position => None,
            None => Some(self.add(Value::Unknown(outputs.values().collect()))?),
        })
    }
}
