//! Benchmarks against one engine, each of which prints a Markdown table. `benches/run` installs the peers first.
//! An argument picks one of them: `peers`, `tools`, `pairs`, `export` or `import`.

mod beside_peers;
mod engine;
mod export;
mod import;
mod link;
mod pairs;
mod server;
mod tools;
mod transport;

use std::time::{Duration, Instant};

use engine::Engine;
use server::Server;

// The floor gets the same allocator as the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Longer than any server here trusts a socket for.
const IDLE: Duration = Duration::from_millis(1_500);

fn main() {
    let engine = Engine::from_environment();
    let servers: Vec<Server> = serde_json::from_str(include_str!("servers.json")).unwrap();
    let picked = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    let is_wanted = |name: &str| picked.as_ref().is_none_or(|picked| picked == name);
    if is_wanted("peers") {
        beside_peers::run(&engine, &servers);
    }
    if is_wanted("tools") {
        tools::run(&engine, &servers[0]);
    }
    if is_wanted("pairs") {
        pairs::run(&engine, &servers[0]);
    }
    if is_wanted("export") {
        export::run(&engine, &servers[0]);
    }
    if is_wanted("import") {
        import::run(&engine, &servers[0]);
    }
}

/// Milliseconds, without dropping the result.
fn timed<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    let _result = work();
    started.elapsed().as_secs_f64() * 1e3
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn heading(first: &str, others: &[&str]) {
    println!("\n| {first} | {} |", others.join(" | "));
    println!("|---|{}", "--:|".repeat(others.len()));
}

/// A value that is not a number leaves its cell empty.
fn row(work: &str, values: impl IntoIterator<Item = f64>) {
    let shown = |value: f64| match value {
        _ if value.is_nan() => String::new(),
        _ if value >= 100.0 || value.fract() == 0.0 => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    };
    let cells: Vec<String> = values.into_iter().map(shown).collect();
    println!("| {work} | {} |", cells.join(" | "));
}
