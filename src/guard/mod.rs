//! T-SQL text into a checked statement. Pure: no I/O.
//!
//! T-SQL needs no semicolons, so `SELECT 1 DELETE FROM t` is two statements, and no parser at hand
//! reads all of the language. The proof is therefore lexical: every word that could start a
//! statement must stand where it is expected.

mod ddl;
mod ddl_procedures;
mod dml;
mod module_body;
mod postgres;
mod read;
mod references;
mod refusal;
mod script;
mod second_opinion;
mod statements;

pub(crate) use ddl::after_module_name;
pub use ddl::{Ddl, Subject, Verb, with_verb};
pub use dml::{Action, Dml, OwnOutput, Selection};
pub use postgres::refusal_on_babelfish;
pub use read::{Batch, Part, Read};
pub use references::{Allowlist, TableReference};
pub(crate) use references::{survey, table_starts};
pub use refusal::{Reason, Refusal};
pub use script::{Effect, Piece, Reach, Script, ScriptBatch, Statement};
pub(crate) use statements::{continues_query, opens_second_query, starters};
