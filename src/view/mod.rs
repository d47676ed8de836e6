//! What people look at: rows, charts, plans, diagrams and diagnoses, as HTML. Pure: no I/O.
//!
//! One page serves as an MCP App, as a file and as the dashboard. `maud` escapes every text that goes into it, and
//! the scripts in `page/` only ever set text. A `style` holds nothing but numbers that are worked out here.

mod grid;
mod numbers;
pub mod page;
mod table;

pub use maud::Markup;
