//! T-SQL text into a checked statement: rules over its outline. Pure: no I/O.
//!
//! T-SQL needs no semicolons, so `SELECT 1 DELETE FROM t` is two statements, and no parser at hand
//! reads all of the language. The last word is therefore lexical: every token that could start a
//! statement must be claimed by exactly one statement that a rule has passed.

mod ddl;
mod ddl_procedures;
mod dml;
mod lock_waits;
mod module_body;
mod names;
mod plan_forcing;
mod postgres;
mod read;
mod refusal;
mod script;
mod second_opinion;
mod separators;
mod spelling;
mod strays;

pub use ddl::Ddl;
pub use dml::{Dml, OwnOutput, Selection};
pub use lock_waits::refusal_of_long_wait;
pub use names::{Allowlist, TableReference};
pub use plan_forcing::PlanForcing;
pub use postgres::refusal_on_babelfish;
pub use read::{Batch, Conditions, Part, Read, Rewrite};
pub use refusal::{Reason, Refusal};
pub use script::{
    Effect, Hole, Nested, OWN_TRANSACTIONS, Piece, Reach, Script, ScriptBatch, Statement,
};
