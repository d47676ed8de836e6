//! Catalog rows into parts.

mod by_object;
mod columns;
mod constraints;
mod indexes;
mod modules;
mod objects;
mod pieces;
mod reader;
mod tables;
mod types;
