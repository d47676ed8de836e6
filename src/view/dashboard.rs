//! The dashboard's panels. `page/live.js` puts each in place of the one with its id.

use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::chart::Kind;
use super::diagnosis::{findings, gaps, is_tile, list, tiles};
use super::figures::{self, items, text};
use super::page::notice;

const QUERY_KEYS: [&str; 7] = [
    "query_id",
    "executions",
    "total_cpu_ms",
    "avg_cpu_ms",
    "avg_duration_ms",
    "avg_pages_read",
    "text",
];
const CONNECTION_KEYS: [&str; 6] = [
    "name",
    "database",
    "access",
    "state",
    "open_sockets",
    "last_error",
];

/// The replies are those of `mssql_diagnose`, or its errors.
pub struct Dashboard<'a> {
    pub now: &'a Value,
    pub top_queries: &'a Value,
    /// The `time`, `cpu_percent` and `running` of each poll so far.
    pub history: &'a [Value],
    pub connections: &'a [Value],
    /// Where the figures come from, if that is not a database.
    pub caveat: Option<&'a str>,
}

impl Dashboard<'_> {
    pub fn draw(&self) -> Markup {
        let now = self.now;
        let has_failed = !now["error"].is_null();
        let panel = |id: &str, heading: &str, check: &str| {
            html! {
                section.panel #(id) hidden[has_failed] {
                    h2 { (heading) } (list(now, check)) (gaps(now, |it| it == check))
                }
            }
        };
        html! {
            section #summary {
                @if let Some(caveat) = self.caveat { (notice(caveat)) }
                @if has_failed { (failure(now)) } @else {
                    p.source { (text(&now["connection"])) " · " (text(&now["database"])) " · " (text(&now["covers"])) }
                    (tiles(now))
                    (gaps(now, |check| is_tile(check) && check != "requests"))
                }
            }
            section #findings hidden[has_failed] { (findings(now, false)) }
            (self.trend("cpu", "CPU (%)", "cpu_percent"))
            (self.trend("load", "Running requests", "running"))
            (panel("waits", "Seconds of waiting", "recent_waits"))
            (panel("files", "Busiest files", "file_latency"))
            (panel("requests", "Longest requests", "requests"))
            section.panel #queries hidden[has_failed] { h2 { "Top queries" } (self.queries()) }
            section.panel #connections hidden[self.connections.is_empty()] { h2 { "This process's connections" } (self.connections()) }
        }
    }

    fn trend(&self, id: &str, heading: &str, key: &str) -> Markup {
        let has_figures = self.history.iter().any(|poll| poll[key].is_number());
        html! {
            section.panel.trend #(id) hidden[!has_figures] {
                h2 { (heading) small { "times are in UTC" } }
                (figures::chart(Kind::Line, self.history, &["time", key]))
            }
        }
    }

    fn queries(&self) -> Markup {
        let reply = self.top_queries;
        let rows = items(&reply["findings"]).iter().map(|it| &it["evidence"]);
        let rows: Vec<&Value> = rows.collect();
        let period = reply["covers"]
            .as_str()
            .unwrap_or("While their plans have been cached.");
        html! {
            @if !reply["error"].is_null() {
                (failure(reply))
            } @else if !rows.is_empty() {
                p.quiet { "By total CPU. " (period) }
                (figures::table(&rows, &QUERY_KEYS))
            } @else if reply["unavailable"].is_null() {
                p.quiet { "None." }
            }
            (gaps(reply, |_| true))
        }
    }

    fn connections(&self) -> Markup {
        html! {
            (figures::table(&Vec::from_iter(self.connections), &CONNECTION_KEYS))
            @if self.connections.len() > 1 {
                p.watch {
                    "Watch: "
                    @for name in self.connections.iter().map(|it| text(&it["name"])) {
                        a href={ "?connection=" (utf8_percent_encode(name, NON_ALPHANUMERIC)) } { (name) } " "
                    }
                }
            }
        }
    }
}

fn failure(error: &Value) -> Markup {
    html! {
        article.finding.critical role="alert" { p { strong { (text(&error["error"])) } " " (text(&error["hint"])) } }
    }
}
