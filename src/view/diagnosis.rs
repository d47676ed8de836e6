//! A diagnosis, drawn from the very reply that a model gets.

use maud::{Markup, html};
use serde_json::Value;

use super::chart::Kind;
use super::figures::{self, items, label, text};
use super::page::notice;

/// The checks whose figures are single numbers.
const TILES: [&str; 6] = [
    "cpu",
    "tier",
    "batches",
    "requests",
    "memory_grants",
    "tempdb",
];
/// Each check that has a list of figures, with the heading of its panel.
const LISTS: [(&str, &str); 6] = [
    ("requests", "Longest requests"),
    ("recent_waits", "Waits"),
    ("file_latency", "Busiest files"),
    ("plans", "Plans"),
    ("history", "History"),
    ("query_waits", "Waits"),
];
const REQUEST_KEYS: [&str; 11] = [
    "session",
    "status",
    "elapsed_ms",
    "cpu_ms",
    "wait",
    "blocked_by",
    "database",
    "login",
    "program",
    "text",
    "hidden",
];

pub fn diagnosis(reply: &Value, caveat: Option<&str>) -> Markup {
    html! {
        @if let Some(caveat) = caveat { (notice(caveat)) }
        @if let Some(period) = reply["covers"].as_str() { p.quiet { "Covers: " (period) } }
        (tiles(reply))
        section { (findings(reply, true)) }
        @for (check, heading) in LISTS {
            @if !reply[check].is_null() { section { h2 { (heading) } (list(reply, check)) } }
        }
        @if !items(&reply["unavailable"]).is_empty() {
            section { h2 { "Not checked" } (gaps(reply, |_| true)) }
        }
    }
}

pub(super) fn tiles(reply: &Value) -> Markup {
    figures::tiles(TILES.map(|check| &reply[check]))
}

pub(super) fn is_tile(check: &str) -> bool {
    TILES.contains(&check)
}

/// With `folds`, the evidence of each is opened by a click.
pub(super) fn findings(reply: &Value, folds: bool) -> Markup {
    let findings = items(&reply["findings"]);
    let evidence: Vec<&Value> = findings.iter().map(|it| &it["evidence"]).collect();
    let checked: Vec<String> = items(&reply["checked"])
        .iter()
        .map(|it| label(text(it)))
        .collect();
    html! {
        @if findings.is_empty() && checked.is_empty() {
            p.quiet { "No check could be made in full, so this says nothing about the server's health." }
        } @else if findings.is_empty() {
            p.quiet { "Nothing was found by these checks: " (checked.join(", ")) "." }
        } @else if reply["topic"] == "top_queries" {
            (figures::table(&evidence, &[]))
        } @else {
            @if reply["topic"] == "waits" { (figures::chart(Kind::Bar, evidence, &["wait_type", "seconds"])) }
            @for (number, found) in findings.iter().enumerate() { (finding(found, folds, number == 0)) }
        }
    }
}

fn finding(finding: &Value, folds: bool, is_first: bool) -> Markup {
    let severity = text(&finding["severity"]);
    html! {
        article.finding.critical[severity == "critical"].warning[severity == "warning"] {
            p { span.badge { (severity) } " " (text(&finding["finding"])) }
            @if folds {
                details open[is_first] { summary { "Evidence" } (figures::shown("", &finding["evidence"])) }
            } @else if let Some(head) = finding["evidence"].get("head").filter(|it| it.is_object()) {
                (figures::table(&[head], &REQUEST_KEYS))
            }
            @if let Some(fix) = finding["fix"].as_str() { pre { (fix) } }
        }
    }
}

/// The panel of a check that has a list of figures.
pub(super) fn list(reply: &Value, check: &str) -> Markup {
    let figures = &reply[check];
    let rows: Vec<&Value> = items(figures.get("longest").unwrap_or(figures))
        .iter()
        .collect();
    let chart = |kind, keys| figures::chart(kind, rows.iter().copied(), keys);
    html! {
        @match check {
            _ if figures.is_null() => {},
            _ if rows.is_empty() => p.quiet { "None." },
            "requests" => (figures::table(&rows, &REQUEST_KEYS)),
            "recent_waits" => (chart(Kind::Bar, &["wait_type", "seconds"])),
            "query_waits" => (chart(Kind::Bar, &["category", "seconds"])),
            "history" => {
                (chart(Kind::Line, &["from", "avg_duration_ms", "plan_id"]))
                details { summary { "Figures" } (figures::table(&rows, &[])) }
            },
            _ => (figures::table(&rows, &[])),
        }
    }
}

/// Why each of these checks could not be made, and the grant that it needs. Those with one cause are named together.
pub(super) fn gaps(reply: &Value, is_wanted: impl Fn(&str) -> bool) -> Markup {
    let mut gaps: Vec<&Value> = items(&reply["unavailable"]).iter().collect();
    gaps.retain(|gap| is_wanted(text(&gap["section"])));
    let have_one_cause =
        |a: &&Value, b: &&Value| a["reason"] == b["reason"] && a["grant"] == b["grant"];
    html! {
        @for group in gaps.chunk_by(have_one_cause) {
            @let checks: Vec<String> = group.iter().map(|gap| label(text(&gap["section"]))).collect();
            div.notice {
                p { strong { (checks.join(", ")) ":" } " " (text(&group[0]["reason"])) }
                @if let Some(grant) = group[0]["grant"].as_str() { pre { (grant) } }
            }
        }
    }
}
