//! An analysis while it is made.

use std::collections::HashMap;

use super::catalog::{Catalog, Within};
use super::found::{Access, Analysis, How, Place, Reference, Use, Value, ValueId};
use super::relation::{Member, Relation};
use crate::tsql::{Kind, Outline, Span, Statement};

/// A step is one look at a column's name. These many are allowed for any text, and these for each token.
const FREE_STEPS: usize = 4_000_000;
const STEPS_PER_TOKEN: usize = 100;
/// What it costs to keep something, so that the budget bounds memory too.
pub const STEPS_TO_KEEP: usize = 24;
/// Of expressions, queries and views together.
const MAX_DEPTH: usize = 160;

pub struct Analyst<'a> {
    pub found: Analysis,
    pub catalog: &'a dyn Catalog,
    pub text: Text<'a>,
    /// Where the next value or use stands.
    pub place: Place,
    /// The temporary tables and table variables, by their names in lower case.
    pub locals: HashMap<String, Relation>,
    /// Whether one of those may have a computed column.
    pub has_formulas: bool,
    steps_left: usize,
    depth: usize,
}

/// What holds only inside one batch or view.
pub struct Text<'a> {
    pub outline: &'a Outline,
    /// The FROM clause of each query around the place, from the outermost.
    pub frames: Vec<Vec<Member>>,
    /// By their positions among the text's CTEs.
    pub ctes: HashMap<usize, Relation>,
}

impl<'a> Text<'a> {
    pub fn of(outline: &'a Outline) -> Self {
        Self {
            outline,
            frames: Vec::new(),
            ctes: HashMap::new(),
        }
    }
}

impl<'a> Analyst<'a> {
    /// There must be at least one batch.
    pub fn new(batches: &[&'a Outline], catalog: &'a dyn Catalog) -> Self {
        let tokens: usize = batches.iter().map(|it| it.all().token_count()).sum();
        Self {
            found: Analysis::default(),
            catalog,
            text: Text::of(batches[0]),
            place: Place {
                text: Within::Batch(0),
                span: Span::default(),
                statement: 0,
                block: None,
                is_under_not: false,
                is_in_subquery: false,
            },
            locals: HashMap::new(),
            has_formulas: batches.iter().any(|batch| defines_formula(batch)),
            steps_left: FREE_STEPS + STEPS_PER_TOKEN * tokens,
            depth: 0,
        }
    }

    /// `None` once the budget is spent, which ends the analysis.
    pub fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(steps)?;
        Some(())
    }

    /// Does `work` one level down, and puts the place back after it.
    pub fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        let place = self.place;
        self.depth += 1;
        let outcome = work(self);
        self.depth -= 1;
        self.place = place;
        outcome
    }

    pub fn add(&mut self, value: Value) -> Option<ValueId> {
        let listed = match &value {
            Value::Unknown(inputs) => inputs.len(),
            _ => 0,
        };
        self.spend(STEPS_TO_KEEP + 2 * listed)?;
        self.found.values.push(value);
        self.found.places.push(self.place);
        Some(self.found.values.len() - 1)
    }

    pub fn note_use(&mut self, value: ValueId, how: How) -> Option<()> {
        self.spend(STEPS_TO_KEEP)?;
        let place = self.place;
        if let Some(block) = place.block {
            self.found.blocks[block].uses.push(self.found.uses.len());
        }
        self.found.uses.push(Use { value, how, place });
        Some(())
    }

    pub fn note_uses(&mut self, relation: &Relation, how: &How) -> Option<()> {
        relation
            .values()
            .try_for_each(|value| self.note_use(value, how.clone()))
    }

    pub fn note_reference(&mut self, value: ValueId, access: Access) -> Option<()> {
        self.spend(STEPS_TO_KEEP)?;
        self.found.references.push(Reference {
            value,
            place: self.place,
            access,
        });
        Some(())
    }

    /// One of these, which must not be none.
    pub fn either(&mut self, results: Vec<ValueId>) -> Option<ValueId> {
        match results[..] {
            [only] => Some(only),
            _ => self.add(Value::Choice {
                conditions: Vec::new(),
                results,
            }),
        }
    }
}

fn defines_formula(outline: &Outline) -> bool {
    let has_formula = |statement: &Statement| {
        let table = outline.find(statement.span, &["TABLE"]);
        table.is_some_and(|it| outline.find(statement.span.after(it), &["AS"]).is_some())
    };
    let statements = outline.statements().iter();
    statements
        .filter(|it| matches!(it.kind, Kind::Variables | Kind::Ddl(_)))
        .any(has_formula)
}
