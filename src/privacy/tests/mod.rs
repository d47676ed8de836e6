mod corpus;
mod guesses;
mod logic;
mod lookups;
mod migrations;
mod names;
mod objects;
mod reads;
mod sketch;
mod tokens;
mod views;
mod writes;

use self::sketch::Catalog;
use super::mask_sql::key_declaration;
use super::{Purpose, blocked};
use crate::text::one_line;

fn catalog() -> Catalog {
    Catalog::with(&[
        ("MSSQL_DENY_TABLES", "dbo.Payroll"),
        ("MSSQL_MASK_COLUMNS", "Email, Customers.Card:last4"),
    ])
}

/// The SQL that is sent, with each mask as one word.
fn sent(catalog: &Catalog, sql: &str) -> String {
    let protected = catalog
        .read(sql)
        .unwrap_or_else(|blocked| panic!("{sql}: {blocked:?}"));
    let mut sent = protected[0].part.batches()[0]
        .sql
        .replace(&key_declaration(), "");
    while let Some(start) = sent.find("CASE WHEN mcp_source.") {
        let end = start + sent[start..].find(" END AS [").unwrap();
        sent.replace_range(start..end + " END".len(), "MASK");
    }
    while let Some(start) = sent.find("CAST(NULL AS ") {
        let end = start + sent[start..].find(") AS [").unwrap();
        sent.replace_range(start..=end, "NULL");
    }
    one_line(
        &sent
            .replace("mcp_source.", "")
            .replace(" AS mcp_source", "")
            .replace(['[', ']'], ""),
    )
    .replace(" )", ")")
    .replace(" ,", ",")
}

fn cause(outcome: blocked::Result<impl Sized>) -> String {
    match outcome {
        Ok(_) => "passes".to_owned(),
        Err(blocked) => format!("{:?}", blocked.cause)
            .chars()
            .take_while(|c| c.is_alphabetic())
            .collect(),
    }
}

/// Each case is a text, and `passes` or the cause of its refusal.
#[track_caller]
fn check<T>(cases: &[(&str, &str)], judge: impl Fn(&str) -> blocked::Result<T>) {
    let mut faults = Vec::new();
    for (sql, expected) in cases {
        let found = cause(judge(sql));
        if found != *expected {
            faults.push(format!("{found}, not {expected}: {sql}"));
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

fn babelfish() -> Catalog {
    let mut catalog = catalog();
    catalog.exposes_postgres = true;
    catalog.is_sysadmin = true;
    catalog
}
