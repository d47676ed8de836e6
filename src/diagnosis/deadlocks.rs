//! Deadlocks, grouped by what they were about, each with its likely cause.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::check::{Check, CheckRun, Options};
use super::deadlock_graph::{self, Claim, Deadlock, Process, Resource};
use super::deadlock_period;
use super::finding::Observation;
use super::finding::Severity::{Critical, Warning};
use super::report::Report;
use crate::catalog::{Grant, Query, impl_row, sql_file};
use crate::driver::Server;
use crate::error::{Error, Result};
use crate::json::{compact, text_or_start};
use crate::text::{one_line, same_name};
use crate::tsql::without_strings;

const TEXT_CHARACTERS: usize = 600;
const FREQUENT: usize = 10;
/// A parallel query has a process for each of its threads.
const MOST_SHOWN: usize = 12;

const REPORTS: Query<Graph> = Query::new("deadlock_reports", |server, _| {
    if server.is_azure() {
        sql_file!(diagnosis, "deadlock_buffer").to_owned()
    } else {
        sql_file!(diagnosis, "deadlock_files").to_owned()
    }
})
.costly();

pub const CHECK: Check = Check {
    name: "deadlocks",
    grants: &[Grant::ServerState],
    queries: &[
        deadlock_period::SESSION.sql,
        REPORTS.sql,
        deadlock_period::FIRST_EVENT.sql,
    ],
    evaluate,
};

/// The graphs in a text that the caller has already, and so that no rule hides.
pub fn of_xml(xml: &str) -> Result<Report> {
    let hint = "Pass the whole text of an .xdl file, from <deadlock to </deadlock>.";
    let deadlocks = deadlock_graph::read(xml)
        .map_err(|cause| Error::invalid(format!("The graph cannot be read: {cause}."), hint))?;
    if deadlocks.is_empty() {
        return Err(Error::invalid("This XML holds no deadlock graph.", hint));
    }
    let server = Server::default();
    let mut run = CheckRun::new(CHECK.name, &server, Options::default());
    report(&mut run, deadlocks);
    Ok(Report::of(vec![run]))
}

#[derive(Deserialize)]
struct Graph {
    graph: Option<String>,
}

// What a graph says of hidden objects is taken out once it has been parsed.
impl_row!(Graph, about nothing);

fn evaluate(run: &mut CheckRun) -> Result<()> {
    let mut deadlocks = Vec::new();
    let rows = run.rows(&REPORTS)?;
    let graphs: Vec<String> = rows.into_iter().filter_map(|row| row.graph).collect();
    for graph in &graphs {
        match deadlock_graph::read(graph) {
            Ok(found) => deadlocks.extend(found),
            Err(cause) => run.add_gap(format!("A report could not be read: {cause}."), None),
        }
    }
    deadlock_period::note(run, &graphs, &deadlocks)?;
    let hidden = deadlocks
        .extract_if(.., |deadlock| !may_show(run, deadlock))
        .count();
    if hidden > 0 {
        run.add_gap(
            format!("{hidden} deadlocks reach other databases, and are not shown."),
            None,
        );
    }
    report(run, deadlocks);
    Ok(())
}

/// Which names are hidden is known only for this database.
fn may_show(run: &CheckRun, deadlock: &Deadlock) -> bool {
    let own = std::slice::from_ref(&run.server.database);
    let Some(allowed) = run.options.scrub.map(|_| own).or(run.options.databases) else {
        return true;
    };
    let is_in_allowed = |object: &String| {
        let starts_it = |name: &str| {
            object
                .to_lowercase()
                .starts_with(&format!("{}.", name.to_lowercase()))
        };
        starts_it("tempdb") || allowed.iter().any(|name| starts_it(name))
    };
    let mut objects = deadlock
        .resources
        .iter()
        .filter_map(|it| it.object.as_ref())
        .peekable();
    let mut databases = deadlock
        .processes
        .iter()
        .filter_map(|it| it.database.as_ref())
        .peekable();
    (objects.peek().is_some() || databases.peek().is_some())
        && objects.all(is_in_allowed)
        && databases.all(|name| allowed.iter().any(|it| same_name(it, name)))
}

fn report(run: &mut CheckRun, mut deadlocks: Vec<Deadlock>) {
    deadlocks.sort_by(|a, b| b.time.cmp(&a.time));
    let mut groups = BTreeMap::<_, Vec<&Deadlock>>::new();
    for deadlock in &deadlocks {
        groups.entry(likeness(deadlock)).or_default().push(deadlock);
    }
    for group in groups.values() {
        let (latest, count) = (group[0], group.len());
        let show = |text: &str| {
            run.options
                .scrub
                .map_or_else(|| text.to_owned(), |scrub| scrub(text))
        };
        let processes: Vec<Value> = latest
            .processes
            .iter()
            .take(MOST_SHOWN)
            .map(|it| describe(it, latest, &show))
            .collect();
        let times = if count == 1 {
            "once".to_owned()
        } else {
            format!("{count} times")
        };
        run.add(Observation {
            severity: if count >= FREQUENT { Critical } else { Warning },
            weight: count as f64,
            finding: format!("This deadlock happened {times}. {}", likely_cause(latest)),
            evidence: json!({
                "count": count,
                "latest": latest.time,
                "first": group[count - 1].time.as_ref().filter(|_| count > 1),
                "processes": processes,
            }),
            fix: None,
        });
    }
}

/// What repeats of one deadlock share: the objects, and the statements but for their values.
fn likeness(deadlock: &Deadlock) -> BTreeSet<String> {
    let objects = deadlock
        .resources
        .iter()
        .map(|it| format!("{:?} {:?}", it.object, it.index));
    let shape =
        |it: &Process| without_strings(&it.statement).replace(|c: char| c.is_ascii_digit(), "");
    objects
        .chain(deadlock.processes.iter().map(shape))
        .collect()
}

fn describe(process: &Process, deadlock: &Deadlock, show: &impl Fn(&str) -> String) -> Value {
    let locks = |side: fn(&Resource) -> &[Claim]| -> BTreeSet<String> {
        let mut locks = BTreeSet::new();
        for resource in deadlock.resources.iter().take(4 * MOST_SHOWN) {
            for claim in side(resource)
                .iter()
                .filter(|claim| claim.process == process.id)
            {
                let object = resource.object.as_deref().map(show);
                // An index is often named after its table, which may be hidden.
                let index = resource
                    .index
                    .as_ref()
                    .filter(|_| object == resource.object);
                let of = object.map(|it| format!(" of {it}")).unwrap_or_default();
                let within = index.map(|it| format!(" ({it})")).unwrap_or_default();
                locks.insert(
                    format!("{} {}{of}{within}", claim.mode, resource.kind)
                        .trim()
                        .to_owned(),
                );
            }
        }
        locks
    };
    compact(json!({
        "session": process.session,
        "victim": process.is_victim,
        "holds": locks(|resource| &resource.owners),
        "wants": locks(|resource| &resource.waiters),
        "statement": text_or_start(&one_line(&show(&process.statement)), TEXT_CHARACTERS),
        "module": process.module.as_deref().map(show),
        "line": process.line,
        "isolation": process.isolation,
        "program": process.program,
        "login": process.login,
    }))
}

fn likely_cause(deadlock: &Deadlock) -> &'static str {
    let resources = &deadlock.resources;
    let wanted = || resources.iter().flat_map(|it| &it.waiters);
    let held = || resources.iter().flat_map(|it| &it.owners);
    let sessions: BTreeSet<_> = deadlock.processes.iter().map(|it| it.session).collect();
    let tables: BTreeSet<_> = resources
        .iter()
        .filter_map(|it| it.object.as_ref())
        .collect();
    let indexes: BTreeSet<_> = resources
        .iter()
        .filter_map(|it| it.index.as_ref())
        .collect();
    let is_read = |claim: &Claim| matches!(claim.mode.as_str(), "S" | "IS" | "RangeS-S");
    let reads_then_writes = resources.iter().any(|resource| {
        let wants_more = |owner: &Claim| {
            resource
                .waiters
                .iter()
                .any(|it| it.process == owner.process && !is_read(it))
        };
        resource
            .owners
            .iter()
            .any(|owner| is_read(owner) && wants_more(owner))
    });
    let has_ranges = held()
        .chain(wanted())
        .any(|claim| claim.mode.starts_with("Range"));
    // Row versions would not free a writer that checks a foreign key.
    let is_of_reader = |claim: &Claim| {
        is_read(claim)
            && deadlock
                .processes
                .iter()
                .any(|it| it.id == claim.process && !it.has_written)
    };
    // A wait for a transaction is always in shared mode, even a writer's.
    let has_reader = resources
        .iter()
        .any(|it| it.kind != "xactlock" && it.waiters.iter().any(is_of_reader));
    let has_wide_locks = resources
        .iter()
        .any(|it| matches!(it.kind.as_str(), "pagelock" | "objectlock"));

    if sessions.len() == 1 {
        "The threads of one parallel query waited for each other. An index that makes it cheaper, or MAXDOP 1, avoids that."
    } else if held()
        .chain(wanted())
        .any(|claim| claim.mode.starts_with("Sch-"))
    {
        "A change of schema ran beside other work. Run it at a quiet time, or in a transaction of its own."
    } else if reads_then_writes {
        "Each read a row, kept its lock and then tried to change it. Read it WITH (UPDLOCK) in the first place."
    } else if has_ranges {
        "Range locks collided, which SERIALIZABLE and cascading keys take. Use a lower isolation level if you can, or read WITH (UPDLOCK)."
    } else if has_reader && tables.len() == 1 && indexes.len() > 1 {
        "A read and a write took two indexes of one table in opposite orders. An index that covers the read ends that, as does READ_COMMITTED_SNAPSHOT."
    } else if has_reader {
        "A read and a write waited for each other. READ_COMMITTED_SNAPSHOT would end that, but test first: reads would no longer wait for writes."
    } else if tables.len() > 1 {
        "The transactions changed the same tables in different orders. Change them in one order everywhere."
    } else if has_wide_locks {
        "The writes locked whole pages or the table. Index the columns that they filter by, and write in smaller batches."
    } else {
        "The transactions changed the same rows in different orders. Change them in the order of their keys, and index the columns that they filter by."
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::report_on;
    use super::super::testing::{assert_lines, evaluated};
    use super::*;

    /// Each lock is `table index owner:mode waiter:mode`, with commas between several.
    fn graph(value: u32, locks: &[&str]) -> String {
        let claims = |side: &str, list: &str| {
            let claim = |it: &str| {
                let (id, mode) = it.split_once(':').unwrap();
                format!("<{side} id='{id}' mode='{mode}'/>")
            };
            format!(
                "<{side}-list>{}</{side}-list>",
                list.split(',').map(claim).collect::<String>()
            )
        };
        let lock = |line: &&str| {
            let [table, index, owners, waiters] = line.split(' ').collect::<Vec<_>>()[..] else {
                panic!()
            };
            let sides = claims("owner", owners) + &claims("waiter", waiters);
            format!("<keylock objectname='{table}' indexname='{index}'>{sides}</keylock>")
        };
        format!(
            "<event timestamp='2026-01-0{value}T00:00:00Z'><data><value><deadlock>
             <victim-list><victimProcess id='b'/></victim-list><process-list>
             <process id='a' spid='51'><executionStack><frame procname='Shop.dbo.Pay' line='7'>UPDATE T SET x = 1</frame></executionStack></process>
             <process id='b' spid='52'><executionStack><frame procname='adhoc'>unknown</frame></executionStack><inputbuf>SELECT {value}</inputbuf></process>
             </process-list><resource-list>{}</resource-list></deadlock></value></data></event>",
            locks.iter().map(lock).collect::<String>()
        )
    }

    #[test]
    fn repeats_are_grouped_and_other_databases_are_left_out() {
        let order = ["Shop.dbo.T PK a:X b:U", "Shop.dbo.U PK b:X a:U"];
        let graphs = [
            graph(1, &order),
            graph(3, &order),
            graph(2, &["Payroll.dbo.T PK a:X b:U"]),
        ];
        assert_lines(
            &evaluated(CHECK, in_files(1, &graphs)),
            &[
                "2 times…different orders…\"latest\":\"2026-01-03…\"module\":\"Shop.dbo.Pay\",\"line\":7…\
                 \"session\":52,\"victim\":true,\"holds\":[\"X keylock of Shop.dbo.U (PK)\"],\"wants\":[\"U keylock of Shop.dbo.T (PK)\"],\"statement\":\"SELECT 3\"",
                "Gap: 1 deadlocks",
                "Covers",
            ],
        );
    }

    fn in_files(running: u32, graphs: &[String]) -> Value {
        let rows: Vec<Value> = graphs.iter().map(|it| json!({"graph": it})).collect();
        json!([
            [{"running": running, "recorded_until": "2026-01-09T11:58:00"}],
            rows,
            [{"first_event": "2025-12-24T08:00:00"}],
        ])
    }

    #[test]
    fn finding_no_deadlock_comes_with_the_period_that_was_covered() {
        assert_lines(
            &evaluated(CHECK, in_files(1, &[])),
            &["Covers: From 2025-12-24T08:00:00 to 2026-01-09T11:58:00 UTC…two minutes late"],
        );
        assert_lines(&evaluated(CHECK, in_files(0, &[])), &["Gap…is stopped"]);
        let many = vec![graph(3, &["Shop.dbo.T PK a:X b:U"]); 200];
        assert_lines(
            &evaluated(CHECK, in_files(1, &many)),
            &["200 times", "Covers: From 2026-01-03T00:00:00 to"],
        );
    }

    #[test]
    fn a_ring_buffer_that_was_cut_covers_only_what_it_shows() {
        let managed = Server {
            edition: Some(8),
            ..Server::default()
        };
        for (truncated, until) in [(0, "2026-01-09T11:58:00"), (1, "2026-01-02T00:00:00")] {
            let buffer = format!(
                "<RingBufferTarget truncated='{truncated}'><event timestamp='2026-01-01T00:00:00.5Z'/>\
                 <event timestamp='2026-01-02T00:00:00.5Z'/></RingBufferTarget>"
            );
            let report = report_on(&managed, CHECK, in_files(1, &[buffer]));
            let period = format!("From 2026-01-01T00:00:00 to {until} UTC");
            assert!(report.covers.unwrap().starts_with(&period));
            assert_eq!(report.gaps.0.len(), truncated);
        }
    }

    #[test]
    fn the_locks_tell_the_cause() {
        for (locks, cause) in [
            (["T PK a:X b:S", "T IX b:S a:X"], "covers the read"),
            (["T PK a:X b:S", "U PK b:X a:S"], "test first"),
            (
                ["T PK a:S,b:S a:X", "T PK a:S,b:S b:X"],
                "in the first place",
            ),
            (
                ["T PK a:RangeS-U b:RangeI-N", "T PK b:RangeS-U a:RangeI-N"],
                "Range locks",
            ),
            (["T PK a:X b:U", "T PK b:X a:U"], "same rows"),
        ] {
            let report = of_xml(&graph(1, &locks)).unwrap();
            assert!(report.findings[0].finding.contains(cause), "{cause}");
        }
        assert!(of_xml("<ShowPlanXML/>").is_err());
    }
}
