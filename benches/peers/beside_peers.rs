//! This server, its peers and the bare driver, at the one job that all of them do: running a query.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::engine::{Engine, Floor};
use crate::link::SlowLink;
use crate::server::{Mode, Running, Server, cpu_ms};
use crate::{IDLE, heading, median, row, timed};

const POINT: &str = "SELECT * FROM Orders WHERE OrderID = 10248";
const IN_POINT: &str = "VINET";
const ROUNDS: usize = 20;
const POINTS_EACH_ROUND: usize = 200;
const BURST_TIME: Duration = Duration::from_secs(6);
/// An engine may take seconds over the first query of each new session.
const WARMING_TIME: Duration = Duration::from_secs(20);
const STDIO: &[Mode] = &[Mode::Stdio];

pub fn run(engine: &Engine, servers: &[Server]) {
    let mut names: Vec<&str> = servers.iter().map(|server| server.name.as_str()).collect();
    names.extend(["Floor", "Query alone"]);
    heading("Work", &names);
    let all = |engine: &Engine, modes: &[Mode]| -> Vec<Running> {
        servers
            .iter()
            .map(|server| server.start(engine, modes))
            .collect()
    };

    let start = |server: &Server| median((0..7).map(|_| timed(|| server.start(engine, STDIO))));
    row("Start to tool list, ms", servers.iter().map(start));
    point_queries(&mut all(engine, STDIO), &mut engine.floor());
    slow_link(&mut all(&SlowLink::to(engine).engine, STDIO));
    many_rows(
        &mut all(engine, &[Mode::Stdio, Mode::OneReply]),
        &mut engine.floor(),
    );
    row(
        "Reply text for 100 Northwind orders, bytes",
        all(engine, STDIO).iter_mut().map(reply_bytes),
    );
    for (modes, name) in [(STDIO, "stdio"), (&[Mode::Http, Mode::Stateless], "HTTP")] {
        let of_server = |server: &Server| match modes == STDIO || server.has(Mode::Http) {
            true => burst(&mut server.start(engine, modes)),
            false => (f64::NAN, f64::NAN),
        };
        let (rates, failures): (Vec<_>, Vec<_>) = servers.iter().map(of_server).unzip();
        row(
            &format!("200 calls at once on {name}, calls a second"),
            rates,
        );
        row(&format!("200 calls at once on {name}, failures"), failures);
    }
    let (times, peaks): (Vec<_>, Vec<_>) = servers
        .iter()
        .map(|server| million_rows(&mut server.start(engine, STDIO)))
        .unzip();
    row("`SELECT *` of a million rows, ms to the first reply", times);
    row("`SELECT *` of a million rows, peak MB", peaks);
}

fn point_queries(servers: &mut [Running], floor: &mut Floor) {
    const CALLS: usize = ROUNDS * POINTS_EACH_ROUND;
    for running in servers.iter_mut() {
        (0..50).for_each(|_| drop(running.query(POINT, IN_POINT)));
    }
    for (work, field) in [
        ("Memory after 50 point queries, MB", "VmRSS"),
        ("The part of it that no other process shares, MB", "RssAnon"),
    ] {
        row(work, servers.iter().map(|running| running.megabytes(field)));
    }

    let before: Vec<f64> = servers.iter().map(Running::cpu_ms).collect();
    let times = side_by_side(servers, floor, POINT, IN_POINT, POINTS_EACH_ROUND);
    row("Point query, ms", times);
    let used = servers.iter().zip(before);
    let mut used: Vec<f64> = used
        .map(|(running, before)| running.cpu_ms() - before)
        .collect();
    let batch = Floor::as_sent(POINT);
    let floor_before = cpu_ms(std::process::id());
    (0..CALLS).for_each(|_| floor.run(&batch));
    used.push(cpu_ms(std::process::id()) - floor_before);
    row(
        "Own CPU for a point query, ms",
        used.iter().map(|ms| ms / CALLS as f64),
    );
}

fn many_rows(servers: &mut [Running], floor: &mut Floor) {
    let sql = "SELECT TOP (10000) * FROM Big ORDER BY id";
    let times = side_by_side(servers, floor, sql, "note for row 9999", 1);
    row("10,000 rows of 6 columns in one reply, ms", times);
}

/// Medians for each server and then the two floors. They take turns, so that a noisy moment hits them all.
fn side_by_side(
    servers: &mut [Running],
    floor: &mut Floor,
    sql: &str,
    expected: &str,
    each_round: usize,
) -> Vec<f64> {
    let batches = [Floor::as_sent(sql), sql.to_owned()];
    let mut times = vec![Vec::new(); servers.len() + batches.len()];
    for _ in 0..ROUNDS {
        let (of_servers, of_floors) = times.split_at_mut(servers.len());
        for (running, own) in servers.iter_mut().zip(of_servers) {
            own.extend((0..each_round).map(|_| timed(|| running.query(sql, expected))));
        }
        for (batch, own) in batches.iter().zip(of_floors) {
            own.extend((0..each_round).map(|_| timed(|| floor.run(batch))));
        }
    }
    times.into_iter().map(median).collect()
}

fn slow_link(servers: &mut [Running]) {
    for (work, idle) in [("back to back", Duration::ZERO), ("after idling", IDLE)] {
        let after_a_pause = |running: &mut Running| {
            std::thread::sleep(idle);
            timed(|| running.query(POINT, IN_POINT))
        };
        let typical = |running: &mut Running| median((0..5).map(|_| after_a_pause(running)));
        row(
            &format!("Point query at 50 ms round trip, {work}, ms"),
            servers.iter_mut().map(typical),
        );
    }
}

fn reply_bytes(running: &mut Running) -> f64 {
    let reply = running.query("SELECT TOP (100) * FROM Orders ORDER BY OrderID", "10347");
    let reply: Value = serde_json::from_str(&reply).unwrap();
    let blocks = reply["result"]["content"].as_array().unwrap().iter();
    blocks
        .map(|block| block["text"].as_str().unwrap().len() as f64)
        .sum()
}

/// Calls a second, and failures. The first bursts only let each pool grow to its full size.
fn burst(running: &mut Running) -> (f64, f64) {
    const CALLS: usize = 200;
    let mut once = || {
        let started = Instant::now();
        (0..CALLS).for_each(|_| running.ask(POINT));
        let answered = (0..CALLS)
            .filter(|_| running.receive().contains(IN_POINT))
            .count();
        let rate = answered as f64 / started.elapsed().as_secs_f64();
        (rate, (CALLS - answered) as f64)
    };
    let mut for_a_while = |time| {
        let started = Instant::now();
        let bursts = std::iter::from_fn(|| (started.elapsed() < time).then(&mut once));
        bursts.collect::<(Vec<_>, Vec<_>)>()
    };
    for_a_while(WARMING_TIME);
    let (rates, failures) = for_a_while(BURST_TIME);
    (median(rates), failures.iter().sum())
}

fn million_rows(running: &mut Running) -> (f64, f64) {
    running.query(POINT, IN_POINT);
    let time = timed(|| running.query("SELECT * FROM Big", "note for row"));
    (time, running.megabytes("VmHWM"))
}
