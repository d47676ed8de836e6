//! The manual names everything that exists, and its examples load.

use mssql_mcp::config::{Settings, Sources};
use mssql_mcp::text::squash;

use crate::support::{client, repository};

fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

#[test]
fn every_setting_tool_and_argument_is_documented() {
    let configuration = read("docs/CONFIGURATION.md");
    let documented: Vec<_> = configuration
        .split('`')
        .skip(1)
        .step_by(2)
        .map(squash)
        .collect();
    for name in client::Settings::default()
        .load()
        .unwrap()
        .known_names
        .into_iter()
        .map(squash)
    {
        assert!(
            ["", "mssql", "mcp", "db"]
                .iter()
                .any(|prefix| documented.contains(&format!("{prefix}{name}"))),
            "{name}"
        );
    }
    let api = read("docs/API.md");
    for tool in mssql_mcp::tools::all().built_in {
        let section = api
            .split("\n### ")
            .find(|section| section.starts_with(&format!("`{}`", tool.name)))
            .expect(&tool.name);
        for argument in tool.input_schema(true)["properties"]
            .as_object()
            .unwrap()
            .keys()
            .filter(|name| !["connection", "database"].contains(&name.as_str()))
        {
            assert!(
                section.contains(&format!("`{argument}`")),
                "{}: {argument}",
                tool.name
            );
        }
    }
}

#[test]
fn the_example_files_load() {
    let folder = tempfile::tempdir().unwrap();
    let uncommented = read(".env.example")
        .replace("\n# MSSQL_", "\nMSSQL_")
        .replace("\n# MCP_", "\nMCP_");
    std::fs::write(folder.path().join("env"), uncommented).unwrap();
    for env_file in [repository(".env.example"), folder.path().join("env")] {
        let settings = Settings::load(&Sources {
            env_file: Some(env_file),
            ..Sources::default()
        })
        .unwrap();
        assert_eq!(
            (settings.connections.len(), settings.warnings.len()),
            (1, 0)
        );
    }
    let settings = Settings::load(&Sources {
        config_file: Some(repository("ide-configs/connections.toml")),
        ..Sources::default()
    });
    assert_eq!(settings.unwrap().connections.len(), 3);
}

#[test]
fn links_between_the_pages_lead_somewhere() {
    let pages = ["", "docs"]
        .into_iter()
        .flat_map(|folder| std::fs::read_dir(repository(folder)).unwrap())
        .map(|entry| entry.unwrap().path());
    for page in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        let prose: String = text.split("```").step_by(2).collect();
        for target in prose
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next())
            .filter(|target| !target.contains("://"))
        {
            assert!(
                page.parent().unwrap().join(target).exists(),
                "{page:?}: {target}"
            );
        }
    }
}

#[test]
fn the_teams_examples_load() {
    let page = read("docs/TEAMS.md");
    let blocks = page.split("```toml").skip(1);
    let text: String = blocks
        .map(|block| block.split("```").next().unwrap())
        .collect();
    let settings =
        crate::support::team::load(&text, &crate::support::server::settings_for(1)).unwrap();
    assert_eq!((settings.queries.len(), settings.roles.len()), (1, 2));
}
