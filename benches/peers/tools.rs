//! Each of our tools as an assistant uses it, after a pause: through stdio, HTTP and the command line, on
//! loopback and at 50 ms of round trip; and there also under privacy rules, and as a login that is no sysadmin.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::engine::{Engine, Floor};
use crate::link::SlowLink;
use crate::server::{Mode, Running, Server};
use crate::{IDLE, heading, median, row, timed};

const TURNS: usize = 3;
const SETUP: &str = "
CREATE TABLE dbo.BenchNotes (id int PRIMARY KEY, note nvarchar(50), edits int);
INSERT INTO dbo.BenchNotes SELECT TOP (1000) id, name, 0 FROM dbo.Big ORDER BY id;";
const PROCEDURE: &str =
    "CREATE PROCEDURE dbo.BenchCount AS SELECT COUNT(*) AS notes FROM dbo.BenchNotes";
const CLEANUP: &str =
    "DROP TABLE IF EXISTS dbo.BenchNotes; DROP PROCEDURE IF EXISTS dbo.BenchCount;";

const LESSER_LOGIN: &str = "BenchLogin";
const GRANTED_TABLES: [&str; 15] = [
    "Big",
    "BenchNotes",
    "Categories",
    "CustomerCustomerDemo",
    "CustomerDemographics",
    "Customers",
    "Employees",
    "EmployeeTerritories",
    "[Order Details]",
    "Orders",
    "Products",
    "Region",
    "Shippers",
    "Suppliers",
    "Territories",
];

struct Job {
    name: &'static str,
    tool: &'static str,
    arguments: Value,
    then: Then,
}

/// The calls that follow the first, and are timed with it. The command line keeps no token or cursor for them.
#[derive(Clone, Copy, PartialEq)]
enum Then {
    Nothing,
    NextPage,
    WholeView,
    EndOfJob,
    CommitAndQuery,
    CommitAndUndo,
}

pub fn run(engine: &Engine, ours: &Server) {
    let mut floor = engine.floor();
    [CLEANUP, SETUP, PROCEDURE]
        .iter()
        .for_each(|sql| floor.run(sql));
    let [link, for_others] = [SlowLink::to(engine), SlowLink::to(engine)];
    let start = |engine: &Engine, mode| ours.start(engine, &[mode, Mode::AllTools]);
    let mut counted = start(&link.engine, Mode::Stdio);
    let mut others = [
        start(engine, Mode::Stdio),
        start(engine, Mode::Http),
        start(&for_others.engine, Mode::Http),
    ];
    let lesser = with_lesser_login(&for_others.engine, &mut floor);
    let mut restricted = [
        ours.start(
            &for_others.engine,
            &[Mode::Stdio, Mode::AllTools, Mode::Masked],
        ),
        start(&lesser, Mode::Stdio),
    ];

    heading(
        "Job",
        &[
            "Waits",
            "Logins",
            "stdio",
            "at 50 ms",
            "HTTP",
            "at 50 ms",
            "Masks, ×",
            "No sysadmin, ×",
            "Command",
            "at 50 ms",
        ],
    );
    for job in jobs(&engine.database) {
        // The first turn opens the sockets that the job needs.
        job.run(&mut counted);
        others.iter_mut().for_each(|running| job.run(running));
        let mut allowed = restricted
            .each_mut()
            .map(|running| job.is_allowed(running).then_some(running));
        let mut turns = Vec::new();
        for _ in 0..TURNS {
            std::thread::sleep(IDLE);
            let before = (link.waits(), link.logins());
            let far_stdio = timed(|| job.run(&mut counted));
            let waits = (link.waits() - before.0) as f64;
            let logins = (link.logins() - before.1) as f64;
            let [stdio, http, far_http] =
                others.each_mut().map(|running| timed(|| job.run(running)));
            let [masks, lesser] = allowed.each_mut().map(|running| match running {
                Some(running) => timed(|| job.run(running)) / far_stdio,
                None => f64::NAN,
            });
            turns.push([
                waits, logins, stdio, far_stdio, http, far_http, masks, lesser,
            ]);
        }
        let medians =
            (0..turns[0].len()).map(|column| median(turns.iter().map(|turn| turn[column])));
        let commands = [engine, &for_others.engine].map(|engine| job.time_as_command(ours, engine));
        row(job.name, medians.chain(commands));
    }
    drop(restricted);
    floor.run(CLEANUP);
    for table in GRANTED_TABLES.iter().filter(|it| **it != "BenchNotes") {
        floor.run(&format!(
            "REVOKE SELECT, INSERT, UPDATE, DELETE ON dbo.{table} FROM {LESSER_LOGIN}"
        ));
    }
    floor.run(&format!("DROP USER {LESSER_LOGIN}"));
    floor.run(&format!("DROP LOGIN {LESSER_LOGIN}"));
}

/// It may read and change the tables, and run the procedure.
fn with_lesser_login(engine: &Engine, floor: &mut Floor) -> Engine {
    let password = format!("Aa1-{}", uuid::Uuid::new_v4());
    floor.run(&format!(
        "CREATE LOGIN {LESSER_LOGIN} WITH PASSWORD = '{password}'"
    ));
    floor.run(&format!(
        "CREATE USER {LESSER_LOGIN} FOR LOGIN {LESSER_LOGIN}"
    ));
    for table in GRANTED_TABLES {
        floor.run(&format!(
            "GRANT SELECT, INSERT, UPDATE, DELETE ON dbo.{table} TO {LESSER_LOGIN}"
        ));
    }
    floor.run(&format!(
        "GRANT EXECUTE ON dbo.BenchCount TO {LESSER_LOGIN}"
    ));
    Engine {
        user: LESSER_LOGIN.to_owned(),
        password,
        ..engine.clone()
    }
}

impl Job {
    /// The rules refuse some jobs, and others need more grants.
    fn is_allowed(&self, running: &mut Running) -> bool {
        let first = running.try_call(&format!("mssql_{}", self.tool), &self.arguments);
        first.is_ok_and(|it| self.then != Then::CommitAndUndo || it["undoable"] == true)
    }

    fn run(&self, running: &mut Running) {
        let tool = format!("mssql_{}", self.tool);
        let first = running.call(&tool, &self.arguments);
        match self.then {
            Then::Nothing => {}
            Then::NextPage => {
                _ = running.call("mssql_next_page", &json!({"cursor": first["cursor"]}))
            }
            Then::WholeView => {
                let handle = first["view"].as_str().unwrap();
                let mut part = |number: u64| {
                    running.call(
                        "mssql_next_page",
                        &json!({"cursor": format!("{handle}.{number}")}),
                    )
                };
                for number in 2..=part(1)["parts"].as_u64().unwrap() {
                    part(number);
                }
            }
            Then::EndOfJob => {
                let ended = running.call("mssql_job", &json!({"job": first["job"], "wait": 20}));
                assert_eq!(ended["state"], "done", "{ended}");
            }
            Then::CommitAndQuery => {
                commit(running, &tool, &self.arguments, &first);
                running.query("SELECT note FROM dbo.BenchNotes WHERE id = 1", "rows");
            }
            Then::CommitAndUndo => {
                let committed = commit(running, &tool, &self.arguments, &first);
                let undo = json!({"undo_id": committed["undo_id"]});
                let preview = running.call("mssql_undo", &undo);
                commit(running, "mssql_undo", &undo, &preview);
            }
        }
    }

    /// With the start of the process and its login.
    fn time_as_command(&self, ours: &Server, engine: &Engine) -> f64 {
        if self.then != Then::Nothing {
            return f64::NAN;
        }
        let mut command = ours.command(engine, &[Mode::AllTools], 0);
        command.args([
            "call",
            &format!("mssql_{}", self.tool),
            &self.arguments.to_string(),
        ]);
        command.stdin(Stdio::null());
        timed(|| {
            let output = command.output().unwrap();
            // A write that was only previewed ends with code 3.
            let has_worked = matches!(output.status.code(), Some(0 | 3));
            assert!(has_worked, "{}: {output:?}", self.name);
        })
    }

    fn then(self, then: Then) -> Self {
        Self { then, ..self }
    }
}

pub fn commit(running: &mut Running, tool: &str, arguments: &Value, preview: &Value) -> Value {
    let mut arguments = arguments.clone();
    arguments["preview_token"] = preview["preview_token"].clone();
    let reply = running.call(tool, &arguments);
    assert_eq!(reply["committed"], true, "{reply}");
    reply
}

fn jobs(database: &str) -> Vec<Job> {
    let job = |name, tool, arguments| Job {
        name,
        tool,
        arguments,
        then: Then::Nothing,
    };
    let rows = |count: u32| format!("SELECT TOP ({count}) * FROM Big ORDER BY id");
    let export = |count| json!({"query": rows(count), "file": "rows.csv", "overwrite": true});
    let update = |count: u32| json!({"statement": format!("UPDATE dbo.BenchNotes SET edits = edits + 1 WHERE id < {count}")});
    let edit = json!({
        "action": "update",
        "table_name": "dbo.BenchNotes",
        "set": {"note": "seen"},
        "filters": [{"column": "id", "operator": "=", "value": 1}],
    });
    let customer = json!({
        "table_name": "Customers",
        "filters": [{"column": "CustomerID", "operator": "=", "value": "ALFKI"}],
    });
    let mut deletion = customer.clone();
    deletion["action"] = json!("delete");
    deletion["with_dependents"] = json!(true);
    let plan = include_str!("../../test-data/plans/troubled.sqlplan");
    let mut jobs = vec![
        job("Query, 1 row", "query", json!({"query": rows(1)})),
        job(
            "Query, 1 row, with a parameter",
            "query",
            json!({"query": "SELECT * FROM Big WHERE id = ?", "params": [7]}),
        ),
        job(
            "Query, 10,000 rows, and their second page",
            "query",
            json!({"query": rows(10_000), "max_rows": 10_000}),
        )
        .then(Then::NextPage),
        job(
            "Query, 1 row, as a job",
            "query",
            json!({"query": rows(1), "background": true}),
        )
        .then(Then::EndOfJob),
        job("Export, 10,000 rows", "export", export(10_000)),
        job("Export, 100,000 rows", "export", export(100_000)),
        job("Read that file", "read_file", json!({"file": "rows.csv"})),
        job(
            "Show 20 bars, and fetch the view",
            "show",
            json!({"query": "SELECT TOP (20) name, amount FROM Big ORDER BY id"}),
        )
        .then(Then::WholeView),
        job(
            "The same, a grid of 10,000 rows",
            "show",
            json!({"query": rows(10_000)}),
        )
        .then(Then::WholeView),
        job(
            "The same, a diagram of 15 tables",
            "show",
            json!({"tables": ["*"]}),
        )
        .then(Then::WholeView),
        job("List databases", "list_databases", json!({})),
        job("List tables", "list_tables", json!({})),
        job(
            "List tables, with columns",
            "list_tables",
            json!({"include_columns": true}),
        ),
        job(
            "Search schema",
            "search_schema",
            json!({"pattern": "customer"}),
        ),
        job(
            "Relationships",
            "relationships",
            json!({"tables": ["Customers", "Products"]}),
        ),
        job(
            "Describe table",
            "describe_table",
            json!({"table_name": "Orders"}),
        ),
        job(
            "Describe table, with profile",
            "describe_table",
            json!({"table_name": "Orders", "profile": true}),
        ),
        job(
            "The same, of a million rows",
            "describe_table",
            json!({"table_name": "Big", "profile": true}),
        ),
        job(
            "Describe object",
            "describe_object",
            json!({"name": "Orders"}),
        ),
        job(
            "Search data, 15 tables",
            "search_data",
            json!({"keyword": "London"}),
        ),
        job(
            "Related rows, two links deep",
            "related_rows",
            customer.clone(),
        ),
        job("Compare", "compare", json!({"source_database": "master"})),
        job(
            "Compare 830 rows",
            "compare",
            json!({"rows": true, "name": "Orders", "source_database": database}),
        ),
        job(
            "Compare two results of 1,000 rows",
            "compare",
            json!({"query": rows(1_000), "source_query": rows(1_000)}),
        ),
        job(
            "Delete preview, with 18 dependents",
            "modify_rows",
            deletion,
        ),
        job(
            "Explain, a saved plan",
            "explain_query",
            json!({"plan_xml": plan}),
        ),
        job("Diagnose health", "diagnose", json!({})),
        job("Diagnose indexes", "diagnose", json!({"topic": "indexes"})),
        job(
            "Preview of `DROP COLUMN`",
            "execute_ddl",
            json!({"statement": "ALTER TABLE dbo.BenchNotes DROP COLUMN note"}),
        ),
        job(
            "Preview of `DROP TABLE`",
            "execute_ddl",
            json!({"statement": "DROP TABLE dbo.BenchNotes"}),
        ),
        job(
            "Procedure, rolled back",
            "execute_procedure",
            json!({"procedure_name": "dbo.BenchCount"}),
        ),
        job("Write preview, 1 row", "execute_write", update(1)),
        job("Write 1 row, commit and query", "execute_write", update(1)).then(Then::CommitAndQuery),
        job("The same by `mssql_modify_rows`", "modify_rows", edit).then(Then::CommitAndQuery),
        job(
            "Write 100 rows, commit and undo",
            "execute_write",
            update(100),
        )
        .then(Then::CommitAndUndo),
        job(
            "Write 1,000 rows, commit and undo",
            "execute_write",
            update(1_000),
        )
        .then(Then::CommitAndUndo),
    ];
    if let Ok(large) = std::env::var("MSSQL_TEST_LARGE_DATABASE") {
        jobs.extend([
            job(
                "Large: list tables, with columns",
                "list_tables",
                json!({"database": large, "include_columns": true}),
            ),
            job(
                "Large: search schema",
                "search_schema",
                json!({"database": large, "pattern": "customer"}),
            ),
            job(
                "Large: compare",
                "compare",
                json!({"database": large, "source_database": "master"}),
            ),
        ]);
    }
    jobs
}
