//! Which folder may use which, as `docs/ARCHITECTURE.md` gives it.

use std::path::{Path, PathBuf};

use crate::support::imports::Imports;
use crate::support::repository;

/// A module may use only those after it, so there can be no cycle.
const LAYERS: &[&str] = &[
    "cli",
    "selftest",
    "mcp",
    "tools",
    "write",
    "rows",
    "call",
    "db",
    "actors",
    "warnings",
    "privacy",
    "view",
    "files",
    "schema",
    "diagnosis",
    "plan",
    "catalog",
    "driver",
    "telemetry",
    "guard",
    "analysis",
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

#[test]
fn only_tsql_sees_tokens() {
    // The compiler keeps a span's indexes private, as long as the folder exports no way round that.
    let exports = std::fs::read_to_string(repository("src/tsql/mod.rs")).unwrap();
    for export in exports.split("\npub").skip(1) {
        let mut names = export.split(|c: char| !c.is_alphanumeric() && c != '_');
        assert!(
            !names.any(|name| ["mod", "tokens", "lex"].contains(&name)),
            "pub{export}"
        );
    }
    for (module, path, text) in sources() {
        let has_tokens = text.contains("Tokens") || text.contains("TokenKind");
        let is_about_sql = text.contains("tsql::");
        assert!(
            module == "tsql" || !(has_tokens && is_about_sql),
            "{path:?}"
        );
    }
}

#[test]
fn no_folder_has_a_circle_of_imports() {
    let sources = sources();
    let root = repository("src");
    let files = sources
        .iter()
        .map(|(_, path, text)| (path.strip_prefix(&root).unwrap(), text.as_str()));
    assert_eq!(Imports::of(files).circles(), [""; 0]);
}

#[test]
fn a_circle_is_found_through_a_re_export() {
    let circles = |second: &str| {
        let files = [
            ("lib.rs", "mod a;"),
            ("a/mod.rs", "mod b; mod c; pub use b::B;"),
            ("a/b.rs", "pub struct B(super::c::C);"),
            ("a/c.rs", second),
        ];
        Imports::of(
            files
                .into_iter()
                .map(|(path, text)| (Path::new(path), text)),
        )
        .circles()
    };
    assert_eq!(
        circles("use crate::a::{B as Other}; pub struct C;"),
        ["a/b", "a/c"]
    );
    assert_eq!(circles("pub struct C;"), [""; 0]);
}
