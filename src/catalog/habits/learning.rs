//! Reads each text for its joins and its filters.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use super::tally::{Habits, LearnedFilter, LearnedJoin};
use super::texts::Texts;
use crate::analysis::{
    Analysis, Catalog, Clause, Described, Equality, Filter, How, Origin, SourceId, Value, ValueId,
    Within,
};
use crate::catalog::object::{Kind, Wanted};
use crate::catalog::schema_index::SchemaIndex;
use crate::text::abbreviate;
use crate::tsql::{Constant, Name, Operator, Outline, Role, quote_if_needed};

/// The texts that are left after this time are not read.
const MOST_TIME: Duration = Duration::from_secs(2);
const MOST_OPERANDS: usize = 10;
const VALUE_BYTES: usize = 40;

/// The index, as an analysis asks it.
struct Names<'a> {
    index: &'a SchemaIndex,
    /// The positions of the tables and views, by their names in lower case.
    positions: HashMap<String, Vec<usize>>,
    views: HashMap<usize, Outline>,
    /// That of the module which is being read.
    schema: &'a str,
}

impl Habits {
    pub fn learn(index: &SchemaIndex, texts: &Texts) -> Self {
        let started = Instant::now();
        let mut names = Names::of(index, texts);
        let is_module = |kind| matches!(kind, Kind::View | Kind::Function | Kind::Procedure);
        let mut habits = Self {
            modules: index
                .objects
                .iter()
                .filter(|it| is_module(it.object.kind))
                .count(),
            ..Self::default()
        };
        let has_time = || started.elapsed() < MOST_TIME;
        for (id, text) in texts.modules.iter().take_while(|_| has_time()) {
            let (Some(module), Ok(outline)) = (index.by_id(*id), Outline::of(text)) else {
                continue;
            };
            names.schema = &module.object.schema;
            habits.add(&names, &outline, true);
            habits.modules_read += 1;
            if module.object.kind == Kind::View {
                let sources = outline.mentions().iter();
                let sources = sources.filter(|it| it.role == Role::Source && it.cte.is_none());
                for table in sources.filter_map(|it| names.position_of(&it.name, names.schema)) {
                    let views = habits
                        .views
                        .entry(index.objects[table].object.id)
                        .or_default();
                    views.insert(module.object.full_name().to_string());
                }
            }
        }
        names.schema = "dbo";
        for text in texts.queries.iter().take_while(|_| has_time()) {
            if let Ok(outline) = Outline::of(text) {
                habits.add(&names, &outline, false);
                habits.queries_read += 1;
            }
        }
        habits
    }

    /// What one text has twice counts once. A recorded query's values are somebody's data, and are not kept.
    fn add(&mut self, names: &Names, outline: &Outline, keeps_values: bool) {
        let analysis = Analysis::of(&[outline], names);
        if analysis.is_cut_short {
            return;
        }
        let mut pairs = BTreeMap::<(SourceId, SourceId), Vec<Equality>>::new();
        let mut filters = BTreeSet::new();
        for used in analysis.uses.iter().filter(|it| it.place.is_own()) {
            if !matches!(used.how, How::Filter(Clause::Where | Clause::On(..))) {
                continue;
            }
            if let Some(Equality { left, right }) = analysis.equality(used.value) {
                let [left, right] = if left.source < right.source {
                    [left, right]
                } else {
                    [right, left]
                };
                let pair = pairs.entry((left.source, right.source)).or_default();
                pair.push(Equality { left, right });
            }
            filters.extend(names.filter(&analysis, used.value, keeps_values));
        }
        for filter in filters {
            *self.filters.entry(filter).or_default() += 1;
        }
        let joins: BTreeSet<LearnedJoin> = pairs.values().map(|it| names.join(it)).collect();
        for join in joins {
            for table in [join.from, join.to]
                .into_iter()
                .filter_map(|id| names.index.by_id(id))
            {
                self.names
                    .insert(table.object.id, table.object.full_name().to_string());
            }
            *self.joins.entry(join).or_default() += 1;
        }
    }
}

impl<'a> Names<'a> {
    fn of(index: &'a SchemaIndex, texts: &Texts) -> Self {
        let mut positions = HashMap::<_, Vec<_>>::new();
        for (position, indexed) in index.objects.iter().enumerate() {
            if Wanted::TableOrView.takes(indexed.object.kind) {
                positions
                    .entry(indexed.object.name.to_lowercase())
                    .or_default()
                    .push(position);
            }
        }
        let view = |(id, text): &(i32, String)| {
            let position = index.position_of(*id)?;
            let is_view = index.objects[position].object.kind == Kind::View;
            is_view.then(|| Some((position, Outline::of(text).ok()?)))?
        };
        Self {
            index,
            positions,
            views: texts.modules.iter().filter_map(view).collect(),
            schema: "dbo",
        }
    }

    fn position_of(&self, name: &Name, own_schema: &str) -> Option<usize> {
        let namesakes = self.positions.get(&name.last().to_lowercase())?;
        let in_schema = |schema: &str| {
            let mut positions = namesakes.iter().copied();
            positions.find(|&it| {
                self.index.objects[it]
                    .object
                    .schema
                    .eq_ignore_ascii_case(schema)
            })
        };
        match name.schema() {
            _ if name.parts.len() > 2 => None,
            Some(schema) => in_schema(schema),
            None => in_schema(own_schema).or_else(|| in_schema("dbo")),
        }
    }

    fn column_name(&self, column: Origin) -> &str {
        self.index.objects[column.table].columns[column.column].name()
    }

    /// Of the equalities between two sources.
    fn join(&self, equalities: &[Equality]) -> LearnedJoin {
        let oriented = |side: fn(&Equality) -> (Origin, Origin)| {
            let (from, to) = side(&equalities[0]);
            let key = &self.index.objects[to.table].primary_key;
            let is_joined =
                |column: &usize| equalities.iter().any(|it| side(it).1.column == *column);
            let is_by_key = !key.is_empty() && key.iter().all(is_joined);
            let named = |(own, other)| {
                (
                    self.column_name(own).to_owned(),
                    self.column_name(other).to_owned(),
                )
            };
            let columns: BTreeSet<_> = equalities.iter().map(side).map(named).collect();
            let join = LearnedJoin {
                from: self.index.objects[from.table].object.id,
                to: self.index.objects[to.table].object.id,
                columns: columns.into_iter().collect(),
            };
            (is_by_key, join)
        };
        let forwards = oriented(|it| (it.left, it.right));
        forwards.max(oriented(|it| (it.right, it.left))).1
    }

    /// Also one such as `ISNULL(deleted, 0) = 0`.
    fn filter(
        &self,
        analysis: &Analysis,
        condition: ValueId,
        keeps_values: bool,
    ) -> Option<LearnedFilter> {
        let test = analysis.test(condition)?;
        let (column, default) = match &analysis.values[test.subject] {
            Value::Choice {
                conditions,
                results,
            } => match (&conditions[..], &results[..]) {
                (&[when], &[column, default]) => {
                    let when = analysis.test(when)?;
                    let is_default = when.operator == Operator::IsNull
                        && !when.is_negated
                        && when.subject == column;
                    (
                        column,
                        Some(analysis.constant(default).filter(|_| is_default)?),
                    )
                }
                _ => return None,
            },
            _ => (test.subject, None),
        };
        let filter = analysis.filter_on(column, test)?;
        let name = self.column_name(filter.column);
        let without_values = printed(name, default, &filter, |_| "?".to_owned());
        Some(LearnedFilter {
            table: self.index.objects[filter.column.table].object.id,
            column: name.to_owned(),
            sql: if keeps_values {
                printed(name, default, &filter, literal)
            } else {
                without_values.clone()
            },
            without_values,
        })
    }
}

impl Catalog for Names<'_> {
    fn find(&self, name: &Name, within: Within) -> Option<Described<'_>> {
        let schema = match within {
            Within::Batch(_) => self.schema,
            Within::View(view) => &self.index.objects[view].object.schema,
        };
        let id = self.position_of(name, schema)?;
        Some(Described {
            id,
            columns: self.index.objects[id]
                .columns
                .iter()
                .map(|it| it.name())
                .collect(),
            is_open: false,
            definition: self.views.get(&id),
        })
    }
}

fn printed(
    column: &str,
    default: Option<&Constant>,
    filter: &Filter,
    value: fn(&Constant) -> String,
) -> String {
    let subject = match default {
        Some(default) => format!("ISNULL({}, {})", quote_if_needed(column), value(default)),
        None => quote_if_needed(column),
    };
    let mut values: Vec<String> = filter
        .operands
        .iter()
        .take(MOST_OPERANDS)
        .map(|it| value(it))
        .collect();
    if filter.operands.len() > MOST_OPERANDS {
        values.push("…".to_owned());
    }
    let operands = match filter.operator {
        Operator::In => {
            values.dedup();
            format!("({})", values.join(", "))
        }
        Operator::Between => values.join(" AND "),
        _ => values.join(" ESCAPE "),
    };
    let sql = format!(
        "{subject} {} {operands}",
        filter.operator.sql(filter.is_negated)
    );
    sql.trim_end().to_owned()
}

fn literal(constant: &Constant) -> String {
    match constant {
        Constant::Null => "NULL".to_owned(),
        Constant::Text(text) => format!("'{}'", abbreviate(text, VALUE_BYTES).replace('\'', "''")),
        Constant::Number(digits) => digits.clone(),
        Constant::Word(word) => word.to_uppercase(),
        Constant::Variable(_) => "?".to_owned(),
    }
}
