//! Runs a check on rows that a test gives.

use serde_json::{Value, json};

use super::check::{Check, CheckRun, Options};
use super::finding::Finding;
use super::report::Report;
use super::topics::ORDERS;
use crate::catalog::Gaps;
use crate::driver::{Output, ResultSet, Server};

/// Evaluates result sets, given as arrays of objects in the order of the check's queries.
pub fn findings_of(check: Check, sets: Value) -> (Vec<Finding>, Gaps) {
    let report = report_of(check, sets);
    (report.findings, report.gaps)
}

fn report_of(check: Check, sets: Value) -> Report {
    let server = Server {
        database: "Shop".into(),
        version: Some("16.0.1000.6".into()),
        ..Server::default()
    };
    report_on(&server, check, sets)
}

pub fn report_on(server: &Server, check: Check, sets: Value) -> Report {
    report_after(server, check, json!([]), sets)
}

/// The lines of a check that compares two samples of one query, five seconds apart on four cores. The last has its figures.
pub fn sampled(check: Check, before: Value, after: Value) -> Vec<String> {
    let before = json!([before, [{"utc": "2026-03-04T10:00:00", "cores": 4}]]);
    let after = json!([after, [{"utc": "2026-03-04T10:00:05", "cores": 4}]]);
    let mut report = report_after(&Server::default(), check, before, after);
    assert_eq!(
        report.covers.take().unwrap(),
        "The 5.0 s up to 2026-03-04T10:00:05Z."
    );
    let figures = report.measured.remove(check.name);
    let mut lines = lines_of(report);
    lines.extend(figures.map(|figures| format!("Measured: {figures}")));
    lines
}

fn report_after(server: &Server, check: Check, earlier: Value, sets: Value) -> Report {
    let set = |rows: &Value| {
        let rows: Vec<_> = rows
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row.as_object().unwrap())
            .collect();
        let names: std::collections::BTreeSet<_> = rows.iter().flat_map(|row| row.keys()).collect();
        let cells = |row: &&serde_json::Map<_, _>| {
            let values = names
                .iter()
                .map(|name| row.get(*name).unwrap_or(&Value::Null));
            values.map(cell).collect()
        };
        ResultSet {
            columns: names
                .iter()
                .map(|name| crate::driver::Column::named(name))
                .collect(),
            rows: rows.iter().map(cells).collect(),
            truncated: false,
        }
    };
    let allowed = ["Shop".to_owned()];
    let options = Options {
        order: ORDERS[0],
        limit: 20,
        databases: Some(&allowed),
        ..Options::default()
    };
    let mut run = CheckRun::new(check.name, server, options);
    let answers = |sets: Value| {
        let output = Output {
            sets: sets.as_array().unwrap().iter().map(set).collect(),
            ..Output::default()
        };
        let request = options.request(check.queries);
        request.answers_to_batch(server, output.into()).into()
    };
    run.earlier = answers(earlier);
    check.finish(&mut run, Ok(answers(sets))).unwrap();
    Report::of(vec![run])
}

/// The same, as a line for each finding and gap, and one for the period covered.
pub fn evaluated(check: Check, sets: Value) -> Vec<String> {
    lines_of(report_of(check, sets))
}

fn lines_of(report: Report) -> Vec<String> {
    let Report {
        findings,
        gaps,
        covers,
        ..
    } = report;
    let findings = findings.iter().map(|it| {
        format!(
            "{:?}: {} {} {}",
            it.severity,
            it.finding,
            it.evidence,
            it.fix.as_deref().unwrap_or_default()
        )
    });
    findings
        .chain(gaps.0.iter().map(|gap| format!("Gap: {}", gap.reason)))
        .chain(covers.map(|period| format!("Covers: {period}")))
        .collect()
}

/// Asserts that there is one line for each entry of `expected`, holding all of its `…`-separated
/// parts.
#[track_caller]
pub fn assert_lines(lines: &[String], expected: &[&str]) {
    let holds = |(line, parts): (&String, &&str)| parts.split('…').all(|part| line.contains(part));
    assert!(
        lines.len() == expected.len() && lines.iter().zip(expected).all(holds),
        "{lines:#?}"
    );
}

fn cell(value: &Value) -> crate::driver::Value {
    use crate::driver;
    match value {
        Value::Bool(flag) => driver::Value::Bit(*flag),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => driver::Value::Integer(whole),
            None => driver::Value::Float(number.as_f64().unwrap()),
        },
        Value::String(text) => driver::Value::Text(text.clone()),
        _ => driver::Value::Null,
    }
}
