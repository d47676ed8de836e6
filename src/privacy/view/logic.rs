//! Follows masked columns through a view's query, to find whether its logic would go wrong on masked
//! values. It goes by names, and takes a column for masked wherever it may be.
//!
//! Nothing leaks if this errs, since the values are masked before the view sees them.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::View;
use super::lineage::{Lineage, Origin};
use super::placement::{Place, Placed, queries_in};
use super::query::{Form, Item, Query, alias_at, names_in, qualifier};
use crate::config::Mask;
use crate::privacy::blocked::{Blocked, Cause, Result};
use crate::privacy::mask_sql::TokenSpace;
use crate::privacy::masks::Masked;
use crate::privacy::module_text::items;
use crate::privacy::scan::{ColumnUse, Role, Scan};
use crate::privacy::table_clauses::Clauses;
use crate::tsql::{TokenKind, Tokens, before};

pub struct Flow<'s> {
    scan: &'s Scan<'s>,
    tokens: &'s Tokens<'s>,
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
        let queries = queries_in(view);
        let mut flow = Flow {
            lineage,
            queries: &queries,
            scan: view.scan,
            tokens: &view.scan.tokens,
            columns: HashMap::new(),
            clean_sources: clean_sources(view),
        };
        for mention in &view.scan.mentions {
            let masks = view
                .sources
                .get(&mention.tokens.start)
                .into_iter()
                .flatten();
            masks.for_each(|masked| flow.add(masked.clone()));
        }
        let mut known = 0;
        while known < flow.columns.len() {
            known = flow.columns.len();
            for placed in &queries {
                flow.name_outputs(&placed.query, &names_in(flow.tokens, placed.list.clone()));
            }
        }
        flow.require_harmless_uses(view)?;

        let main = queries.iter().find(|placed| placed.place == Place::Main);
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

    fn masked(&self, name: &Range<usize>) -> Option<&Masked> {
        let masked = self
            .columns
            .get(&self.tokens.name(name.end - 1).to_lowercase());
        masked.filter(|_| !self.is_of_clean_source(name))
    }

    /// A token equals only another of its space, so a namesake of a masked column will not do.
    fn are_like_tokens(&self, left: &Range<usize>, right: &Range<usize>) -> bool {
        let space = self.token_space(left);
        space.is_some() && space == self.token_space(right)
    }

    fn token_space(&self, name: &Range<usize>) -> Option<TokenSpace> {
        let selects = self.queries.iter().flat_map(|placed| &placed.query.selects);
        let mut around: Vec<_> = selects
            .filter(|select| select.tokens.contains(&name.start))
            .collect();
        around.sort_by_key(|select| select.tokens.len());
        match self.lineage.of_name(name, around.into_iter()) {
            Origin::Masked(masked) if is_token(&masked) => Some(masked.space),
            _ => None,
        }
    }

    fn is_of_clean_source(&self, name: &Range<usize>) -> bool {
        qualifier(self.tokens, name)
            .is_some_and(|qualifier| self.clean_sources.contains(&qualifier))
    }

    /// The masked column that an item hands on. Of those that a `*` may give, it is the one that is
    /// least fit to be compared.
    fn carried(&self, item: &Item) -> Option<&Masked> {
        match item.form {
            Form::Column => self.masked(&item.value),
            Form::Star if self.is_of_clean_source(&item.value) => None,
            Form::Star => self.least_comparable(),
            Form::Subquery => {
                let query = Query::read(self.tokens, item.value.clone())?;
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
                    let own_name = || first.get(position)?.output_name(self.tokens);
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
        let uses: Vec<&ColumnUse> = self
            .scan
            .columns
            .iter()
            .filter(|used| view.whole.contains(&used.tokens.start))
            .collect();
        for placed in self.queries {
            let tested = self.token_tested_by(placed, &uses);
            self.require_harmless_items(placed, tested.is_some())?;
            self.require_like_branches(placed)?;
            self.require_no_sort_by_position(placed)?;
            settled.extend(tested);
            settled.extend(placed.list.clone());
            for item in placed.query.selects.iter().flat_map(|select| &select.items) {
                settled.extend((item.form == Form::Column).then_some(item.value.start));
                settled.extend(item.output);
            }
        }
        for (position, used) in uses.iter().enumerate() {
            let masked = self
                .masked(&used.tokens)
                .filter(|_| !settled.contains(&used.tokens.start));
            if let Some(masked) = masked
                && !self.is_harmless(masked, used, &uses[position.saturating_sub(1)..])
            {
                return Err(needs_real_value(masked));
            }
        }
        self.require_no_implied_columns(view)
    }

    /// The start of the `x` in `x IN (query)`, if it is a token and so is all that the query gives.
    fn token_tested_by(&self, placed: &Placed, uses: &[&ColumnUse]) -> Option<usize> {
        let tokens = self.tokens;
        let keyword = before(placed.tokens.start, 1);
        let end = if tokens.follows(keyword, "NOT") {
            keyword - 1
        } else {
            keyword
        };
        let tested = &uses[uses
            .binary_search_by_key(&end, |used| used.tokens.end)
            .ok()?]
        .tokens;
        let mut items = placed.query.selects.iter().flat_map(|select| &select.items);
        let is_harmless = tokens.is(keyword, "IN")
            && !tokens.follows(tested.start, "+ -")
            && items
                .all(|item| item.form == Form::Column && self.are_like_tokens(tested, &item.value));
        is_harmless.then_some(tested.start)
    }

    fn require_harmless_items(&self, placed: &Placed, is_tested_for_token: bool) -> Result<()> {
        let query = &placed.query;
        let is_operand = placed.place == Place::Operand && !is_tested_for_token;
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
            !query.compares_rows && matches!(placed.place, Place::Main | Place::Exists);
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
    fn require_no_sort_by_position(&self, placed: &Placed) -> Result<()> {
        let tokens = self.tokens;
        let selects = &placed.query.selects;
        let Range { start, end } = placed.tokens;
        let is_own = |&index: &usize| {
            tokens.reads(index, &["ORDER", "BY"])
                && selects
                    .iter()
                    .any(|select| tokens.depth(index) <= tokens.depth(select.tokens.start))
        };
        for keyword in (start..end).filter(is_own) {
            let depth = tokens.depth(keyword);
            let list_end = (keyword..end)
                .find(|&index| tokens.depth(index) < depth)
                .unwrap_or(end);
            for key in items(tokens, keyword + 2..list_end) {
                let first = tokens.skip(key.start, "( +");
                let is_number = tokens.kind(first) == Some(TokenKind::Number);
                let Some(number) = tokens
                    .text(first)
                    .parse::<usize>()
                    .ok()
                    .filter(|_| is_number)
                else {
                    continue;
                };
                for select in selects {
                    let sorted = match select.item_at(number.saturating_sub(1)) {
                        Some(item) => self.carried(item),
                        None => select.items.iter().find_map(|item| self.carried(item)),
                    };
                    if let Some(masked) = sorted {
                        return Err(needs_real_value(masked));
                    }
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
        let is_wrong = |index| {
            self.tokens
                .reads(index, &["CHECKSUM BINARY_CHECKSUM", "(", "*"])
                || (self.tokens.is(index, "PIVOT") && !is_token(masked))
        };
        if view.whole.clone().any(is_wrong) {
            return Err(needs_real_value(masked));
        }
        Ok(())
    }

    /// For a masked column in an expression. `nearby` starts just before it.
    fn is_harmless(&self, masked: &Masked, used: &ColumnUse, nearby: &[&ColumnUse]) -> bool {
        let tokens = self.tokens;
        let Range { start, end } = used.tokens;
        let is_last_argument = tokens.is(end, ")");
        let only_asks_for_null = (tokens.is(end, "IS")
            && tokens.is(tokens.skip_one(end + 1, "NOT"), "NULL"))
            || (tokens.reads(before(start, 2), &["COUNT COUNT_BIG", "("]) && is_last_argument);
        let only_compares = (used.groups && tokens.follows(start, "BY ,"))
            || (tokens.reads(before(start, 3), &["COUNT COUNT_BIG", "(", "DISTINCT"])
                && is_last_argument)
            || self.joins_tokens(nearby, used);
        (is_token(masked) && only_compares) || (masked.mask != Mask::Null && only_asks_for_null)
    }

    /// Whether `used` is one side of `a = b`, with a token on the other.
    fn joins_tokens(&self, nearby: &[&ColumnUse], used: &ColumnUse) -> bool {
        let tokens = self.tokens;
        nearby.windows(2).take(2).any(|pair| {
            let [left, right] = [pair[0], pair[1]];
            let has_it = left.tokens == used.tokens || right.tokens == used.tokens;
            let is_equation =
                tokens.is(left.tokens.end, "=") && right.tokens.start == left.tokens.end + 1;
            let stands_alone =
                !tokens.follows(left.tokens.start, "+ -") && !tokens.is(right.tokens.end, "+ -");
            has_it
                && is_equation
                && stands_alone
                && self.are_like_tokens(&left.tokens, &right.tokens)
        })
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
    let tokens = &view.scan.tokens;
    let mut clean = HashSet::new();
    let mut others = HashSet::new();
    for mention in view
        .scan
        .mentions
        .iter()
        .filter(|it| it.role == Role::Source)
    {
        let alias = Clauses::read(tokens, mention.tokens.end, true).alias;
        let name = tokens
            .name(alias.unwrap_or(mention.tokens.end - 1))
            .to_lowercase();
        if mention.cte.is_none()
            && view
                .sources
                .get(&mention.tokens.start)
                .is_none_or(Vec::is_empty)
        {
            clean.insert(name);
        } else {
            others.insert(name);
        }
    }
    for &opening in &view.scan.derived_tables {
        let alias = alias_at(tokens, tokens.after_group(opening));
        others.extend(alias.map(|(alias, _)| tokens.name(alias).to_lowercase()));
    }
    &clean - &others
}
