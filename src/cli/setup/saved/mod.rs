//! The connections that other programs have saved. Only their settings are read, and none of their secret stores.

mod connection;
mod json;
mod xml;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub use self::connection::Saved;
use crate::cli::ask::tell;
use crate::error::{Error, Result};
use crate::folders;
use crate::text::read_file;

const MAX_FILE_BYTES: u64 = 32 << 20;

/// Those in the programs' usual places, and in the current folder.
pub fn find() -> Vec<Saved> {
    let mut found = Vec::new();
    for (program, path) in places() {
        if !path.is_file() {
            continue;
        }
        match read(&path, program) {
            Ok(more) => found.extend(more),
            Err(cause) => tell(&format!("{} was passed over: {cause}.", path.display())),
        }
    }
    let mut seen = HashSet::new();
    found.retain(|saved| seen.insert(saved.fields.clone()));
    found
}

pub fn in_file(path: &Path) -> Result<Vec<Saved>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let found = read(path, &name).and_then(|found| match found.is_empty() {
        true => Err("it has no connection to SQL Server".to_owned()),
        false => Ok(found),
    });
    found.map_err(|cause| {
        Error::invalid(
            format!("{} cannot be used: {cause}.", path.display()),
            "Give a file of SSMS, VS Code, Azure Data Studio, DBeaver or DataGrip, an appsettings.json or a web.config.",
        )
    })
}

fn read(path: &Path, source: &str) -> std::result::Result<Vec<Saved>, String> {
    if path.metadata().is_ok_and(|it| it.len() > MAX_FILE_BYTES) {
        return Err(format!("it is larger than {} MB", MAX_FILE_BYTES >> 20));
    }
    let text = read_file(path).map_err(|error| error.to_string())?;
    let text = text.trim_start();
    let found = if text.starts_with('<') {
        let users = read_file(&path.with_extension("local.xml")).unwrap_or_default();
        xml::read(text, &users)?
    } else {
        json::read(text)?
    };
    let source = source.to_owned();
    let tidied = found.into_iter().filter_map(Saved::tidied);
    Ok(tidied
        .map(|saved| Saved {
            source: source.clone(),
            ..saved
        })
        .collect())
}

fn places() -> Vec<(&'static str, PathBuf)> {
    const DBEAVER: &str = "DBeaverData/workspace6/General/.dbeaver/data-sources.json";
    const DATAGRIP: &str = ".idea/dataSources.xml";
    let mut places = vec![
        (
            "VS Code, in this folder",
            PathBuf::from(".vscode/settings.json"),
        ),
        ("DataGrip, in this folder", PathBuf::from(DATAGRIP)),
    ];
    if let Some(settings) = folders::settings() {
        let ssms = settings.join("Microsoft/SQL Server Management Studio");
        for file in ["RegSrvr17.xml", "RegSrvr16.xml", "RegSrvr.xml"] {
            places.push(("SSMS", ssms.join(file)));
        }
        places.extend(in_each_folder(&ssms, "UserSettings.xml").map(|path| ("SSMS", path)));
        places.push(("VS Code", settings.join("Code/User/settings.json")));
        places.push((
            "Azure Data Studio",
            settings.join("azuredatastudio/User/settings.json"),
        ));
        places.push(("DBeaver", settings.join(DBEAVER)));
        let shared = in_each_folder(&settings.join("JetBrains"), "options/dataSources.xml");
        places.extend(shared.map(|path| ("DataGrip", path)));
    }
    if let Some(home) = folders::home() {
        places.push(("DBeaver", home.join(".local/share").join(DBEAVER)));
        places.push(("DBeaver", home.join("Library").join(DBEAVER)));
        let projects = in_each_folder(&home.join("DataGripProjects"), DATAGRIP);
        places.extend(projects.map(|path| ("DataGrip", path)));
    }
    places
}

/// Such folders are named by version, so the last comes first.
fn in_each_folder(parent: &Path, file: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let folders = parent.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = folders.map(|folder| folder.path().join(file)).collect();
    paths.sort();
    paths.into_iter().rev()
}
