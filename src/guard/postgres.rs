//! PostgreSQL's functions, which a text can call through Babelfish. On SQL Server these are free names.

use super::references::table_starts;
use super::refusal::{Reason, Refusal};
use crate::guard::refusal::Refuse;
use crate::guard::refusal::lex;
use crate::quirks::babelfish::may_outlast_rollback;
use crate::tsql::before;

/// The refusal that the text gets on Babelfish, if it may call a function whose effect lasts.
pub fn refusal_on_babelfish(text: &str) -> Option<Refusal> {
    let tokens = lex(text).ok()?;
    let mut tables = None;
    for index in (0..tokens.len()).filter(|&index| tokens.is_name(index)) {
        let is_qualified = tokens.follows(index, ".");
        let first = before(index, 2);
        let may_last = if tokens.is(index + 1, "(") {
            let has_schema = is_qualified && (tokens.is_name(first) || tokens.is(first, "PUBLIC"));
            let schema = has_schema.then(|| tokens.name(first));
            may_outlast_rollback(&schema.unwrap_or_default(), &tokens.name(index))
        } else if is_qualified && may_outlast_rollback("", &tokens.name(index)) {
            // PostgreSQL reads `x.f` as `f(x)`, unless it is the name of a table.
            let tables = tables.get_or_insert_with(|| table_starts(&tokens));
            tables.binary_search(&first).is_err()
        } else {
            false
        };
        if may_last {
            return Some(tokens.refuse(index, Reason::PostgresFunction));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_whose_effect_lasts_is_found_however_it_is_written() {
        for text in [
            "SELECT setval('s', 5)",
            "SELECT [NextVal] /* */ ('s')",
            "SELECT pg_catalog.\"setval\"('s', 5)",
            "SELECT .nextval('s')",
            "SELECT db..nextval('s')",
            "SELECT * FROM pg_advisory_lock(1)",
            "SELECT x.pg_advisory_lock FROM abs(1) x",
            "SELECT query_to_xml('SELECT 1', 1, 1, '')",
            "SELECT sys.babelfish_sp_sequence_get_range('s', 5)",
            "SELECT aws_s3.export(1)",
            "SELECT [public].anything(1)",
            "UPDATE t SET a = set_config('a', 'b', 0) WHERE id = 1",
        ] {
            let reason = match refusal_on_babelfish(text) {
                Some(Refusal::At { reason, .. }) => Some(reason),
                _ => None,
            };
            assert_eq!(reason, Some(Reason::PostgresFunction), "{text}");
        }
        for text in [
            "SELECT nextval, 'setval(1)', t.ts_created, dbo.nextval(1) FROM t",
            "SELECT relname FROM pg_catalog.pg_class",
            "INSERT dbo.pg_ratings (a) VALUES (1)",
            "SELECT pg_sleep(1)",
        ] {
            assert_eq!(refusal_on_babelfish(text), None, "{text}");
        }
    }
}
