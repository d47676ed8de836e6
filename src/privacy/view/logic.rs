//! Follows masked columns through a view's query, to find whether its logic would go wrong on masked
//! values. It goes by names, and takes a column for masked wherever it may be.
//!
//! Nothing leaks if this errs, since the values are masked before the view sees them.

use std::collections::{HashMap, HashSet};

use super::lineage::{Lineage, Origin};
use super::text::View;
use crate::config::Mask;
use crate::privacy::blocked::{Blocked, Cause, Result};
use crate::privacy::mask_sql::TokenSpace;
use crate::privacy::masks::Masked;
use crate::tsql::{ColumnUse, Form, Item, Need, Outline, Placed, Placement, Query, Role, Span};

pub struct Flow<'s> {
    outline: &'s Outline,
    lineage: &'s Lineage<'s>,
    queries: &'s [Placed],
    /// The masked columns that the query can see, by the names that they have there, in lower case.
    columns: HashMap<String, Masked>,
    /// The qualifiers that only ever stand for a source with no masked column, in lower case.
    clean_sources: HashSet<String>,
}

impl<'s> Flow<'s> {
    /// Gives the view's columns that may be masked.
    pub fn follow(view: &'s View<'s>, lineage: &'s Lineage<'s>) -> Result<Vec<Masked>> {
        let queries = view.outline.queries_in(view.whole, view.main);
        let mut flow = Flow {
            lineage,
            queries: &queries,
            outline: view.outline,
            columns: HashMap::new(),
            clean_sources: clean_sources(view),
        };
        for mention in view.outline.mentions() {
            let masks = view.sources.get(&mention.name.span).into_iter().flatten();
            masks.for_each(|masked| flow.add(masked.clone()));
        }
        let mut known = 0;
        while known < flow.columns.len() {
            known = flow.columns.len();
            for placed in &queries {
                flow.name_outputs(&placed.query, &view.outline.names_in(placed.column_list));
            }
        }
        flow.require_harmless_uses(view)?;

        let main = queries
            .iter()
            .find(|placed| placed.placement == Placement::Main);
        if let Some(main) = main.filter(|_| view.lists_columns) {
            flow.name_outputs(&main.query, &view.columns);
        }
        // Not every engine lists a function's columns.
        if view.columns.is_empty() {
            return Ok(flow.columns.into_values().collect());
        }
        let output = |name: &String| {
            let masked = flow.columns.get(&name.to_lowercase())?;
            Some(Masked {
                column: name.clone(),
                ..masked.clone()
            })
        };
        Ok(view.columns.iter().filter_map(output).collect())
    }

    /// Where columns of one name have different masks, none is taken for a token.
    fn add(&mut self, masked: Masked) {
        let known = self
            .columns
            .entry(masked.column.to_lowercase())
            .or_insert_with(|| masked.clone());
        known.is_certain &= masked.is_certain && masked.mask == known.mask;
    }

    fn masked(&self, name: Span) -> Option<&Masked> {
        let masked = self
            .columns
            .get(&self.outline.name(name.last()).to_lowercase());
        masked.filter(|_| !self.is_of_clean_source(name))
    }

    /// A token equals only another of its space, so a namesake of a masked column will not do.
    fn are_like_tokens(&self, left: Span, right: Span) -> bool {
        let space = self.token_space(left);
        space.is_some() && space == self.token_space(right)
    }

    fn token_space(&self, name: Span) -> Option<TokenSpace> {
        let selects = self.queries.iter().flat_map(|placed| &placed.query.selects);
        let mut around: Vec<_> = selects
            .filter(|select| select.span.contains(name))
            .collect();
        around.sort_by_key(|select| select.span.token_count());
        match self.lineage.of_name(name, around.into_iter()) {
            Origin::Masked(masked) if is_token(&masked) => Some(masked.space),
            _ => None,
        }
    }

    fn is_of_clean_source(&self, name: Span) -> bool {
        self.outline
            .qualifier(name)
            .is_some_and(|qualifier| self.clean_sources.contains(&qualifier))
    }

    /// The masked column that an item hands on. Of those that a `*` may give, it is the one that is
    /// least fit to be compared.
    fn carried(&self, item: &Item) -> Option<&Masked> {
        match item.form {
            Form::Column => self.masked(item.value),
            Form::Star if self.is_of_clean_source(item.value) => None,
            Form::Star => self.least_comparable(),
            Form::Subquery => {
                let query = self.outline.query(item.value)?;
                let mut items = query.selects.iter().flat_map(|select| &select.items);
                items.find_map(|item| self.carried(item))
            }
            Form::Null | Form::Expression => None,
        }
    }

    fn least_comparable(&self) -> Option<&Masked> {
        self.columns
            .values()
            .min_by_key(|masked| (is_token(masked), &masked.origin))
    }

    /// `names` are those of a column list, which go by position.
    fn name_outputs(&mut self, query: &Query, names: &[String]) {
        let first = &query.selects[0].items;
        let mut found = Vec::new();
        for select in &query.selects {
            for (position, item) in select.items.iter().enumerate() {
                let Some(masked) = self.carried(item) else {
                    continue;
                };
                let outputs = if item.form == Form::Star {
                    // Which position a masked column has is not known, so any may be one.
                    names.to_vec()
                } else {
                    let own_name = || Some(self.outline.name(first.get(position)?.output?));
                    Vec::from_iter(names.get(position).cloned().or_else(own_name))
                };
                found.extend(outputs.into_iter().map(|column| Masked {
                    column,
                    ..masked.clone()
                }));
            }
        }
        found.into_iter().for_each(|masked| self.add(masked));
    }

    fn require_harmless_uses(&self, view: &View) -> Result<()> {
        // The first token of each name that is an item, an alias or one side of a harmless IN.
        let mut settled = HashSet::new();
        for placed in self.queries {
            let tested = self.token_tested_by(&placed.query);
            self.require_harmless_items(placed, tested.is_some())?;
            self.require_like_branches(placed)?;
            self.require_no_sort_by_position(&placed.query)?;
            settled.extend(tested.map(Span::first));
            settled.extend(
                self.outline
                    .words(placed.column_list)
                    .map(|name| name.span()),
            );
            for item in placed.query.selects.iter().flat_map(|select| &select.items) {
                if item.form == Form::Column {
                    settled.insert(item.value.first());
                }
                settled.extend(item.output);
            }
        }
        for used in view.whole.select(self.outline.columns(), |used| used.span) {
            if let Some(masked) = self.masked(used.span)
                && !settled.contains(&used.span.first())
                && !self.is_harmless(masked, used)
            {
                return Err(needs_real_value(masked));
            }
        }
        self.require_no_implied_columns(view)
    }

    /// The `x` in `x IN (query)`, if it is a token and so is all that the query gives.
    fn token_tested_by(&self, query: &Query) -> Option<Span> {
        let tested = self.outline.column_tested_by(query)?;
        let mut items = query.selects.iter().flat_map(|select| &select.items);
        let is_like =
            |item: &Item| item.form == Form::Column && self.are_like_tokens(tested, item.value);
        items.all(is_like).then_some(tested)
    }

    fn require_harmless_items(&self, placed: &Placed, is_tested_for_token: bool) -> Result<()> {
        let query = &placed.query;
        let is_operand = placed.placement == Placement::Operand && !is_tested_for_token;
        for select in &query.selects {
            for item in &select.items {
                let Some(masked) = self.carried(item) else {
                    continue;
                };
                let is_compared = select.is_distinct || query.compares_rows;
                // It is not known which columns meet those of a `*`.
                let meets_any = item.form == Form::Star && query.compares_rows;
                if is_operand || meets_any || (is_compared && !is_token(masked)) {
                    return Err(needs_real_value(masked));
                }
            }
        }
        Ok(())
    }

    /// Masked and real values may share a column only where nothing more is done with it.
    fn require_like_branches(&self, placed: &Placed) -> Result<()> {
        let query = &placed.query;
        let is_only_shown =
            !query.compares_rows && matches!(placed.placement, Placement::Main | Placement::Exists);
        if is_only_shown || query.selects.len() == 1 {
            return Ok(());
        }
        for position in 0..query.selects[0].items.len() {
            let mut items = query
                .selects
                .iter()
                .filter_map(|select| select.item_at(position));
            if let Some(masked) = items.find_map(|item| self.carried(item))
                && matches!(
                    self.lineage.at_position(query, position, 0),
                    Origin::Unknown
                        | Origin::Masked(Masked {
                            space: TokenSpace::Mixed,
                            ..
                        })
                )
            {
                return Err(needs_real_value(masked));
            }
        }
        Ok(())
    }

    /// `ORDER BY 2` sorts by a column without naming it.
    fn require_no_sort_by_position(&self, query: &Query) -> Result<()> {
        for position in self.outline.sorted_positions(query) {
            for select in &query.selects {
                let sorted = match select.item_at(position) {
                    Some(item) => self.carried(item),
                    None => select.items.iter().find_map(|item| self.carried(item)),
                };
                if let Some(masked) = sorted {
                    return Err(needs_real_value(masked));
                }
            }
        }
        Ok(())
    }

    /// `CHECKSUM(*)` computes with every column, and a pivot groups by those that it does not name.
    fn require_no_implied_columns(&self, view: &View) -> Result<()> {
        let Some(masked) = self.least_comparable() else {
            return Ok(());
        };
        let has = |phrase: &[&str]| self.outline.find(view.whole, phrase).is_some();
        if has(&["CHECKSUM BINARY_CHECKSUM", "(", "*"]) || (has(&["PIVOT"]) && !is_token(masked)) {
            return Err(needs_real_value(masked));
        }
        Ok(())
    }

    /// For a masked column in an expression.
    fn is_harmless(&self, masked: &Masked, used: &ColumnUse) -> bool {
        match self.outline.need_of(used) {
            Need::Presence => masked.mask != Mask::Null,
            Need::Sameness => is_token(masked),
            Need::EqualityWith(other) => is_token(masked) && self.are_like_tokens(used.span, other),
            Need::Value => false,
        }
    }
}

fn is_token(masked: &Masked) -> bool {
    masked.mask == Mask::Token && masked.is_certain && masked.space != TokenSpace::Mixed
}

fn needs_real_value(masked: &Masked) -> Blocked {
    Cause::NeedsRealValue {
        column: masked.origin.clone(),
    }
    .into()
}

/// An alias can be given again in another query, so one masked use of it counts for all.
fn clean_sources(view: &View) -> HashSet<String> {
    let outline = view.outline;
    let mut clean = HashSet::new();
    let mut others = HashSet::new();
    for mention in view
        .outline
        .mentions()
        .iter()
        .filter(|it| it.role == Role::Source)
    {
        let name = outline.name(outline.exposed_name(mention)).to_lowercase();
        if mention.cte.is_none()
            && view
                .sources
                .get(&mention.name.span)
                .is_none_or(Vec::is_empty)
        {
            clean.insert(name);
        } else {
            others.insert(name);
        }
    }
    others.extend(
        outline
            .derived_aliases()
            .map(|alias| outline.name(alias).to_lowercase()),
    );
    &clean - &others
}
