//! PostgreSQL's functions, which a text can call through Babelfish. On SQL Server these are free names.

use super::refusal::{Reason, Refusal};
use crate::quirks::babelfish::may_outlast_rollback;
use crate::tsql::{Outline, Role, Word};

/// The refusal that a batch gets on Babelfish, if it may call a function whose effect lasts.
pub fn refusal_on_babelfish(outline: &Outline) -> Option<Refusal> {
    let mut words = outline.words(outline.all());
    let call = words.find(|&word| may_last(outline, word))?;
    Some(Reason::PostgresFunction.at(call.span()).refusal(outline))
}

fn may_last(outline: &Outline, word: Word) -> bool {
    if word.has_parentheses() {
        return may_outlast_rollback(&word.qualifier().unwrap_or_default(), &word.name());
    }
    // PostgreSQL reads `x.f` as `f(x)`, unless it is the name of a table.
    let is_table = || {
        let mention = outline.mention_around(word.span());
        mention.is_some_and(|it| matches!(it.role, Role::Source | Role::Target))
    };
    word.follows_dot() && may_outlast_rollback("", &word.name()) && !is_table()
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
            let reason = match refusal_on_babelfish(&Outline::of(text).unwrap()) {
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
            assert_eq!(
                refusal_on_babelfish(&Outline::of(text).unwrap()),
                None,
                "{text}"
            );
        }
    }
}
