//! What expressions do with the names in them. They are not parsed, so each answer rests on the tokens
//! next to a name.

use super::keywords::listed;
use super::mention::Role;
use super::outline::Outline;
use super::span::Span;
use super::tokens::before;
use crate::text::same_name;

const AGGREGATES: &str = "SUM AVG MIN MAX COUNT COUNT_BIG STDEV STDEVP VAR VARP STRING_AGG \
    CHECKSUM_AGG APPROX_COUNT_DISTINCT JSON_ARRAYAGG JSON_OBJECTAGG PRODUCT";
/// The types and functions that often come before a `(` in a script's opening declarations.
const SAME_IN_EVERY_DATABASE: &str = "TABLE char varchar nchar nvarchar binary varbinary decimal \
    numeric datetime2 datetimeoffset time CAST CONVERT GETDATE GETUTCDATE SYSDATETIME SYSUTCDATETIME \
    DATEADD DATEFROMPARTS EOMONTH YEAR MONTH DAY";

/// A column's name in an expression. That includes the `t.doc` of `t.doc.value(…)`.
pub struct ColumnName {
    pub parts: Vec<String>,
    pub span: Span,
    /// Whether it is given as an alias, and so names no column yet.
    pub follows_as: bool,
}

pub fn is_aggregate(function: &str) -> bool {
    listed(function, AGGREGATES)
}

impl Outline {
    pub fn column_names(&self) -> impl Iterator<Item = ColumnName> {
        let name = |span: Span, parts| ColumnName {
            parts,
            span,
            follows_as: self.tokens.follows(span.start, "AS"),
        };
        let plain = self.found.columns.iter().copied();
        let plain = plain.map(move |span| name(span, self.tokens.dotted_name(span.start).0));
        let methods = self
            .mentions()
            .iter()
            .filter(|it| it.role == Role::PossibleFunction);
        plain.chain(methods.filter_map(move |method| {
            let (_, column) = method.name.parts.split_last()?;
            (!column.is_empty()).then(|| name(method.name.span, column.to_vec()))
        }))
    }

    /// The first `count` parts of a dotted name that has more, without the dot after them.
    pub fn first_parts(&self, name: Span, count: usize) -> Span {
        let mut dots = name.range().filter(|&index| self.tokens.is(index, "."));
        Span::of(name.start..dots.nth(count - 1).unwrap_or(name.end))
    }

    /// The items of the list in these parentheses.
    pub fn items_in(&self, group: Span) -> Vec<Span> {
        if group.is_empty() {
            return Vec::new();
        }
        self.tokens
            .items_in_group(group.start)
            .into_iter()
            .map(Span::of)
            .collect()
    }

    /// Each `OPTION (…)`, with its hints.
    pub fn option_clauses(&self) -> impl Iterator<Item = (Span, Vec<Span>)> {
        let tokens = &self.tokens;
        let keywords = self
            .all()
            .range()
            .filter(|&index| tokens.reads(index, &["OPTION", "("]));
        keywords.map(|keyword| {
            let clause = Span::of(keyword..tokens.after_group(keyword + 1));
            (clause, self.items_in(Span::at(keyword + 1)))
        })
    }

    /// Whether the variable stands in an aggregate that has no window.
    pub fn aggregates(&self, variable: &str) -> bool {
        let tokens = &self.tokens;
        let mut calls = self
            .all()
            .range()
            .filter(|&index| tokens.reads(index, &[AGGREGATES, "("]));
        calls.any(|call| {
            let end = tokens.after_group(call + 1);
            !tokens.is(end, "OVER")
                && (call..end).any(|index| same_name(tokens.text(index), variable))
        })
    }

    /// The strings that could be aliases, which are all but those that are surely values.
    pub fn strings_that_may_be_aliases(&self) -> Vec<String> {
        let tokens = &self.tokens;
        let has_pivot = self.has_word("PIVOT UNPIVOT");
        let mut aliases = Vec::new();
        let mut is_in_list = false;
        for index in self.all().range() {
            if !tokens.is_string(index) {
                let opens_list = !has_pivot && tokens.reads(before(index, 1), &["IN", "("]);
                is_in_list = opens_list || (is_in_list && tokens.is(index, ","));
            } else if !is_in_list && !tokens.follows(index, "= < > + LIKE WHEN THEN ELSE") {
                aliases.push(tokens.string(index));
            }
        }
        aliases
    }

    /// Whether these tokens could depend on which database is open.
    pub fn may_depend_on_database(&self, span: Span) -> bool {
        let tokens = &self.tokens;
        span.range().any(|index| {
            let is_procedure = index == 0 && tokens.is_name(index);
            let is_built_in = || {
                tokens.follows(index, SAME_IN_EVERY_DATABASE) && !tokens.is(before(index, 2), ".")
            };
            is_procedure
                || (tokens.is(index, "(") && !is_built_in())
                || tokens.is(
                    index,
                    "SELECT EXEC EXECUTE RETURN USER CURRENT_USER SESSION_USER",
                )
        })
    }

    /// Whether it gives `RAND` a seed, which decides what every later call on the session gives.
    pub fn seeds_rand(&self, span: Span) -> bool {
        let tokens = &self.tokens;
        span.range()
            .any(|index| tokens.reads(index, &["RAND", "("]) && !tokens.is(index + 2, ")"))
    }

    /// The names that the values of an update's `SET` read, outside any subquery, and that have no table.
    /// `clause` starts before the `SET`.
    pub fn bare_names_in_values(&self, clause: Span) -> Vec<Span> {
        const TAKE_A_WORD: &str =
            "DATEADD DATEDIFF DATEDIFF_BIG DATEPART DATENAME CONVERT TRY_CONVERT";
        let tokens = &self.tokens;
        let mut names = Vec::new();
        let mut index = tokens
            .find_outermost(clause.range(), "SET")
            .unwrap_or(clause.end);
        while index < clause.end {
            let is_assigned = tokens.depth(index) == 0 && tokens.follows(index, "SET ,");
            let is_value = tokens.is_name(index)
                && !is_assigned
                && !tokens.follows(index, ". AS")
                && !tokens.is(index + 1, ". (")
                && !tokens.reads(before(index, 2), &[TAKE_A_WORD, "("]);
            if is_value {
                names.push(Span::at(index));
            }
            let is_subquery = tokens.reads(index, &["(", "SELECT"]);
            index = if is_subquery {
                tokens.after_group(index)
            } else {
                index + 1
            };
        }
        names
    }
}
