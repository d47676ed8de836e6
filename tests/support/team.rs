//! A server that reads its settings from a TOML file.

use std::path::PathBuf;

use mssql_mcp::config::{self, Sources};
use mssql_mcp::error::Result;
use tempfile::TempDir;

use super::client::Settings;

pub struct TeamFile {
    #[cfg_attr(
        windows,
        expect(dead_code, reason = "only the tests of replicas put more in it")
    )]
    pub folder: TempDir,
    pub path: PathBuf,
}

impl TeamFile {
    pub fn of(text: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("team.toml");
        std::fs::write(&path, text).unwrap();
        Self { folder, path }
    }

    /// As most editors save: a new file is renamed over the old one.
    pub fn save(&self, text: &str) {
        let draft = self.path.with_extension("new");
        std::fs::write(&draft, text).unwrap();
        // Windows refuses this while the server is reading the file.
        let is_saved = (0..1_000).any(|_| std::fs::rename(&draft, &self.path).is_ok());
        assert!(is_saved);
    }

    pub fn read_by(&self, mut settings: Settings) -> Settings {
        settings.config_file = Some(self.path.clone());
        settings
    }
}

pub fn load(text: &str, environment: &Settings) -> Result<config::Settings> {
    let file = TeamFile::of(text);
    mssql_mcp::tools::load_settings(&Sources {
        environment: environment.variables.clone(),
        config_file: Some(file.path.clone()),
        ..Sources::default()
    })
}
