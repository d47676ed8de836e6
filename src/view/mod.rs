//! What people look at: rows, charts, plans, diagrams and diagnoses, as HTML. Pure: no I/O.
//!
//! One page serves as an MCP App, as a file and as the dashboard. `maud` escapes every text that goes into it, and
//! the scripts in `page/` only ever set text. A `style` holds nothing but numbers that are worked out here.

mod canvas;
mod chart;
mod dashboard;
mod diagnosis;
mod diagram;
mod dictionary;
mod figures;
mod grid;
mod layout;
mod numbers;
pub mod page;
mod plan;
mod report;
mod table;

pub use self::chart::{Kind as ChartKind, Wish};
pub use self::dashboard::Dashboard;
pub use self::diagnosis::diagnosis;
pub use self::diagram::{MOST_TABLES, diagram};
pub use self::dictionary::Dictionary;
pub use self::plan::plan;
pub use self::report::{Drawn, report};
pub use maud::Markup;
