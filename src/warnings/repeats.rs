//! `repeated_rows`: a sum or an average counts a row once for each of its matches in another table.
//!
//! It starts from the rows that are summed, and follows keys to each table of which they have at most one match.
//! A table that is left over repeats them.

use std::collections::HashSet;

use super::conditions::within;
use super::probe::Suspect;
use super::review::Review;
use crate::analysis::{
    Analysis, BlockId, Call, Clause, How, Origin, Rows, SourceId, Value, ValueId,
};
use crate::tsql::Operator;

const MOST_AGGREGATES: usize = 20;
const MOST_SOURCES: usize = 40;

/// A column of one of a join's sources, by its position.
type Cell = (SourceId, usize);

/// A query's join, with those of the derived tables and views that only pass rows on.
#[derive(Default)]
struct Join {
    blocks: Vec<BlockId>,
    sources: Vec<SourceId>,
    equalities: Vec<(Cell, Cell)>,
    /// The columns that have one value in each group.
    fixed: HashSet<Cell>,
    /// The sources that may have at most one match for a reason that is not followed.
    unclear: HashSet<SourceId>,
}

pub fn repeated_rows(review: &mut Review) {
    let analysis = review.analysis;
    let sums = analysis
        .values
        .iter()
        .enumerate()
        .filter_map(|(id, value)| match value {
            Value::Call(call) if is_sum(call) && analysis.places[id].is_own() => Some((id, call)),
            _ => None,
        });
    // One warning says it for all the sums of a join.
    let mut suspected = HashSet::new();
    for (sum, call) in sums.take(MOST_AGGREGATES) {
        if let Some((source, suspect)) = suspect(review, sum, call.arguments[0])
            && suspected.insert(source)
        {
            review.suspects.push(suspect);
        }
    }
}

fn is_sum(call: &Call) -> bool {
    matches!(call.name.as_str(), "SUM" | "AVG")
        && call.arguments.len() == 1
        && !call.is_distinct
        && !call.has_window
}

/// With the source that repeats the rows.
fn suspect(review: &mut Review, sum: ValueId, argument: ValueId) -> Option<(SourceId, Suspect)> {
    let analysis = review.analysis;
    let join = Join::of(analysis, analysis.places[sum].block?)?;
    // A sum of constants under a condition only counts the join's rows, which is meant.
    let results = within(vec![argument], |value| match &analysis.values[value] {
        Value::Choice { results, .. } => results.clone(),
        _ => join.inputs(analysis, value),
    });
    let summed = results
        .into_iter()
        .find(|&it| join.cell(analysis, it).is_some())?;

    let mut single = join.unclear.clone();
    single.extend(join.sources_in(analysis, argument));
    let near = join.close(review, &mut single);
    single.extend(join.named_afar(review, &near));
    let fixed = join.close(review, &mut single);
    let mut left_over = join.sources.iter().filter(|it| !single.contains(it));
    let (source, columns) = left_over.find_map(|&source| {
        let mut columns: Vec<usize> = fixed
            .iter()
            .filter(|it| it.0 == source)
            .map(|it| it.1)
            .collect();
        columns.sort_unstable();
        join.reaches(source, &fixed).then_some((source, columns))
    })?;
    let Rows::Table(table) = analysis.sources[source].rows else {
        return None;
    };

    let no_column = Origin {
        source,
        table,
        column: usize::MAX,
    };
    let mut probe = review.probe(no_column);
    let keys: Vec<String> = columns
        .iter()
        .map(|&it| probe.column(it))
        .collect::<Option<_>>()?;
    let present: String = keys
        .iter()
        .map(|key| format!(" AND {key} IS NOT NULL"))
        .collect();
    let others = review.other_conditions(&mut probe, no_column)?;
    let grouping = if keys.is_empty() {
        String::new()
    } else {
        format!(" GROUP BY {}", keys.join(", "))
    };
    probe.counting = format!(
        "SELECT @seen = SUM(seen), @found = COUNT(CASE WHEN matches > 1 THEN 1 END) FROM (SELECT COUNT(*) AS seen, \
         COUNT(CASE WHEN 1 = 1{present}{others} THEN 1 END) AS matches FROM {}{grouping}) AS g;",
        probe.sample()
    );
    let message = message(review, sum, summed, no_column, &columns);
    Some((source, Suspect::if_found("repeated_rows", probe, message)))
}

fn message(
    review: &Review,
    sum: ValueId,
    summed: ValueId,
    other: Origin,
    columns: &[usize],
) -> String {
    let table = review.tables.of(other);
    let name = table.object.full_name();
    let listing = |columns: &mut dyn Iterator<Item = &usize>| {
        let names: Vec<&str> = columns.map(|&it| table.columns[it].name.as_str()).collect();
        names.join(", ")
    };
    let cause = match columns {
        [] => format!("{name} is joined with no condition"),
        _ => format!(
            "{name} has several rows for one {}",
            listing(&mut columns.iter())
        ),
    };
    let what = review
        .analysis
        .origin(summed)
        .map(|it| review.tables.name_of(it));
    let mut message = format!(
        "{cause}, so {} counts {} once for each of them. If each should count once, aggregate before the join, or use EXISTS.",
        review.written(review.analysis.places[sum]),
        what.as_deref().unwrap_or("each value"),
    );
    if table.primary_key.iter().any(|it| columns.contains(it)) {
        let rest = listing(&mut table.primary_key.iter().filter(|it| !columns.contains(it)));
        message += &format!(" The join lacks {rest} of that table's key.");
    }
    message
}

impl Join {
    /// `None` if it has too many sources, or reads one CTE twice.
    fn of(analysis: &Analysis, block: BlockId) -> Option<Self> {
        let mut join = Self::default();
        join.add(analysis, block)?;
        for block in join.blocks.clone() {
            for used in analysis.uses_of(block) {
                match &used.how {
                    How::Filter(Clause::Where | Clause::On(..)) => {
                        join.add_condition(analysis, used.value)
                    }
                    How::Grouped if analysis.blocks[block].is_aggregated => {
                        match join.cell(analysis, used.value) {
                            Some(cell) => drop(join.fixed.insert(cell)),
                            None => join.unclear.extend(join.sources_in(analysis, used.value)),
                        }
                    }
                    _ => {}
                }
            }
        }
        Some(join)
    }

    fn add(&mut self, analysis: &Analysis, block: BlockId) -> Option<()> {
        if self.blocks.contains(&block) || self.blocks.len() + self.sources.len() > MOST_SOURCES {
            return None;
        }
        self.blocks.push(block);
        for &source in &analysis.blocks[block].sources {
            match analysis.sources[source].rows {
                Rows::Block(inner) if passes_rows_on(analysis, inner) => {
                    self.add(analysis, inner)?
                }
                Rows::Table(_) => self.sources.push(source),
                _ => {
                    self.sources.push(source);
                    self.unclear.insert(source);
                }
            }
        }
        (self.sources.len() <= MOST_SOURCES).then_some(())
    }

    fn add_condition(&mut self, analysis: &Analysis, condition: ValueId) {
        let test = analysis.test(condition);
        let subject = test.and_then(|test| self.cell(analysis, test.subject));
        if let (Some(test), Some(subject)) = (test, subject) {
            let is_equality = test.operator == Operator::Equal && !test.is_negated;
            if analysis.filter(condition).is_some() {
                if is_equality {
                    self.fixed.insert(subject);
                }
                return;
            }
            if is_equality && let Some(other) = self.cell(analysis, test.operands[0]) {
                return self.equalities.push((subject, other));
            }
        }
        self.unclear.extend(self.sources_in(analysis, condition));
    }

    /// The column of one of its sources that a value is.
    fn cell(&self, analysis: &Analysis, mut value: ValueId) -> Option<Cell> {
        loop {
            match analysis.values[value] {
                Value::Column {
                    source, position, ..
                } if self.sources.contains(&source) => {
                    return Some((source, position));
                }
                Value::Column { from, .. } => value = from?,
                _ => return None,
            }
        }
    }

    /// Those of a value, down to the columns of its own sources.
    fn inputs(&self, analysis: &Analysis, value: ValueId) -> Vec<ValueId> {
        match self.cell(analysis, value) {
            Some(_) => Vec::new(),
            None => analysis.inputs(value),
        }
    }

    fn sources_in(&self, analysis: &Analysis, value: ValueId) -> Vec<SourceId> {
        let values = within(vec![value], |it| self.inputs(analysis, it)).into_iter();
        values
            .filter_map(|it| Some(self.cell(analysis, it)?.0))
            .collect()
    }

    /// Whether a source is joined by one of these columns, or by none.
    fn reaches(&self, source: SourceId, fixed: &HashSet<Cell>) -> bool {
        let sides = self
            .equalities
            .iter()
            .flat_map(|&(left, right)| [left, right]);
        let mut own = sides.filter(|side| side.0 == source).peekable();
        own.peek().is_none() || own.any(|side| fixed.contains(&side))
    }

    /// The tables beyond a linking table that are grouped or chosen by a column which may be their name. Summing books
    /// by their authors' names counts each book once for each author, and is meant.
    fn named_afar(&self, review: &Review, near: &HashSet<Cell>) -> Vec<SourceId> {
        let may_be_name = |&&(source, column): &&Cell| {
            let Rows::Table(table) = review.analysis.sources[source].rows else {
                return false;
            };
            let table = review.tables.at(table);
            let mut referring = table.foreign_keys.iter().flat_map(|key| &key.from.columns);
            !self.reaches(source, near) && !referring.any(|it| *it == table.columns[column].name)
        };
        self.fixed
            .iter()
            .filter(may_be_name)
            .map(|it| it.0)
            .collect()
    }

    /// Adds to `single` each source whose key is then known. Gives the columns that have one value.
    fn close(&self, review: &Review, single: &mut HashSet<SourceId>) -> HashSet<Cell> {
        let mut fixed = self.fixed.clone();
        loop {
            let before = fixed.len() + single.len();
            for &(left, right) in &self.equalities {
                if [left, right]
                    .iter()
                    .any(|it| single.contains(&it.0) || fixed.contains(it))
                {
                    fixed.extend([left, right]);
                }
            }
            for &source in &self.sources {
                let Rows::Table(table) = review.analysis.sources[source].rows else {
                    continue;
                };
                let is_known =
                    |key: &Vec<usize>| key.iter().all(|&it| fixed.contains(&(source, it)));
                if review.tables.at(table).unique_keys.iter().any(is_known) {
                    single.insert(source);
                }
            }
            if fixed.len() + single.len() == before {
                return fixed;
            }
        }
    }
}

fn passes_rows_on(analysis: &Analysis, block: BlockId) -> bool {
    let block = &analysis.blocks[block];
    !block.is_aggregated && !block.drops_rows
}
