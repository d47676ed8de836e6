//! A million rows to a file, by FreeTDS's `freebcp` and by this server, beside the bare driver reading them. This server
//! also compares them with themselves, which reads them twice.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::engine::Engine;
use crate::server::{Server, cpu_ms};
use crate::{heading, median, row, timed};

const QUERY: &str = "SELECT * FROM dbo.Big";
const TURNS: usize = 5;
const FORMATS: [&str; 3] = ["csv", "jsonl", "xlsx"];

/// Seconds, seconds of CPU, and peak megabytes.
type Cost = [f64; 3];

pub fn run(engine: &Engine, ours: &Server) {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let mut turns: Vec<Vec<Cost>> = Vec::new();
    for _ in 0..TURNS {
        let mut costs = vec![cost_of(&freebcp(engine, folder), folder), floor(engine)];
        for format in FORMATS {
            let mut command = ours.command(engine, &[], 0);
            command.args(["query", QUERY, "--output"]);
            command.arg(folder.join("rows").with_extension(format));
            costs.push(cost_of(&command, folder));
        }
        let mut command = ours.command(engine, &[], 0);
        let arguments =
            json!({"rows": true, "name": "dbo.Big", "source_database": engine.database});
        command.args(["call", "mssql_compare", &arguments.to_string()]);
        costs.push(cost_of(&command, folder));
        turns.push(costs);
    }
    let lines = |name| {
        std::fs::read_to_string(folder.join(name))
            .unwrap()
            .lines()
            .count()
    };
    assert_eq!(lines("bcp.csv"), lines("rows.jsonl"));

    heading("A million rows", &["Time, s", "Own CPU, s", "Peak MB"]);
    let names = ["`freebcp`", "Floor, writing nothing"]
        .into_iter()
        .chain(FORMATS)
        .chain(["Compared with a million"]);
    for (position, name) in names.enumerate() {
        let typical = |measure: usize| median(turns.iter().map(|turn| turn[position][measure]));
        row(name, (0..3).map(typical));
    }
}

fn freebcp(engine: &Engine, folder: &Path) -> Command {
    // Both programs encrypt, so that they do the same work.
    let settings = folder.join("freetds.conf");
    std::fs::write(
        &settings,
        "[global]\nencryption = require\nclient charset = UTF-8\n",
    )
    .unwrap();
    let mut command = Command::new("freebcp");
    command.env("FREETDSCONF", settings);
    command
        .args([QUERY, "queryout"])
        .arg(folder.join("bcp.csv"));
    command.args([
        "-c",
        "-t",
        ",",
        "-S",
        &format!("{}:{}", engine.host, engine.port),
    ]);
    command.args([
        "-D",
        &engine.database,
        "-U",
        &engine.user,
        "-P",
        &engine.password,
    ]);
    command
}

fn floor(engine: &Engine) -> Cost {
    let before = cpu_ms(std::process::id());
    let time = timed(|| engine.floor().run(QUERY));
    [
        time / 1e3,
        (cpu_ms(std::process::id()) - before) / 1e3,
        f64::NAN,
    ]
}

fn cost_of(command: &Command, folder: &Path) -> Cost {
    let report = folder.join("cost");
    let mut timing = Command::new("/usr/bin/time");
    timing
        .args(["--format", "%e %U %S %M", "--output"])
        .arg(&report);
    timing.arg(command.get_program()).args(command.get_args());
    timing.envs(
        command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    let output = timing
        .stdin(Stdio::null())
        .output()
        .expect("GNU time is installed");
    assert!(output.status.success(), "{output:?}");

    let report = std::fs::read_to_string(report).unwrap();
    let numbers: Vec<f64> = report
        .split_whitespace()
        .map(|number| number.parse().unwrap())
        .collect();
    let [time, user, system, kilobytes] = numbers[..] else {
        panic!("{report}");
    };
    [time, user + system, kilobytes / 1024.0]
}
