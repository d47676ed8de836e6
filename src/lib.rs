//! An MCP server for Microsoft SQL Server and Azure SQL. `docs/ARCHITECTURE.md` is the map of these modules.
//!
//! The library exists for the binary, its tests and its benchmarks. It promises no stable API.

// Proving that a tool's future is `Send` comes close to the default, and that upsets incremental builds.
#![recursion_limit = "256"]

pub mod actors;
pub mod analysis;
pub mod call;
#[macro_use]
pub mod catalog;
pub mod cli;
pub mod config;
pub mod db;
pub mod diagnosis;
pub mod driver;
pub mod error;
pub mod files;
pub mod folders;
pub mod guard;
pub mod halt;
pub mod identity;
pub mod json;
pub mod mcp;
pub mod memory;
pub mod plan;
pub mod privacy;
pub mod quirks;
pub mod rows;
pub mod schema;
pub mod selftest;
pub mod sync;
pub mod telemetry;
pub mod text;
pub mod tools;
pub mod tsql;
pub mod view;
pub mod warnings;
pub mod write;
