//! Which folder may use which, as `docs/ARCHITECTURE.md` gives it.

use std::path::{Path, PathBuf};

use crate::support::repository;

/// A module may use only those after it, so there can be no cycle.
const LAYERS: &[&str] = &[
    "cli",
    "selftest",
    "mcp",
    "tools",
    "write",
    "call",
    "db",
    "actors",
    "privacy",
    "files",
    "schema",
    "diagnosis",
    "plan",
    "catalog",
    "driver",
    "telemetry",
    "guard",
    "tsql",
    "config",
    "identity",
    "memory",
    "error",
    "text",
    "json",
    "sync",
];

/// Each of these names appears only in its own folders.
const CONFINED: [(&str, &[&str]); 8] = [
    ("tiberius::", &["driver"]),
    ("run_unguarded", &["selftest", "driver"]),
    ("Scratch::", &["selftest", "write"]),
    ("WriteRequest", &["write", "db", "driver"]),
    ("rmcp::", &["mcp"]),
    ("ractor::", &["actors"]),
    ("moka::", &["actors"]),
    (
        "crate::actors",
        &["cli", "selftest", "tools", "write", "call", "db", "actors"],
    ),
];

fn files_under(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| files_under(&entry.unwrap().path()))
            .collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// Each source file's top module, path and text.
fn sources() -> Vec<(String, PathBuf, String)> {
    let root = repository("src");
    let files = files_under(&root)
        .into_iter()
        .filter(|path| path.extension().is_some_and(|it| it == "rs"));
    let source = |path: PathBuf| {
        let top = path
            .strip_prefix(&root)
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_string_lossy();
        let text = std::fs::read_to_string(&path).unwrap();
        (top.trim_end_matches(".rs").to_owned(), path, text)
    };
    files.map(source).collect()
}

#[test]
fn no_module_uses_one_above_it() {
    let depth = |module: &str| {
        LAYERS
            .iter()
            .position(|layer| *layer == module)
            .unwrap_or(LAYERS.len())
    };
    for (module, path, text) in sources() {
        for after in text.split("crate::").skip(1) {
            let used = after
                .split(|c: char| !c.is_alphanumeric() && c != '_')
                .next()
                .unwrap();
            assert!(
                used == module || depth(used) > depth(&module),
                "{path:?} uses {used}"
            );
        }
    }
}

#[test]
fn dependencies_and_writes_stay_in_their_folders() {
    for (module, path, text) in sources() {
        for (name, folders) in CONFINED {
            assert!(
                !text.contains(name) || folders.contains(&module.as_str()),
                "{path:?} uses {name}"
            );
        }
    }
}
