//! Everything that changes a database. A tool describes its write as a `Change`, and `run` does the rest.
//!
//! | Files | Their job |
//! |---|---|
//! | `protocol`, `attempt`, `approval`, `question` | Check, preview, approve, audit, and send once |
//! | `change` | `Write`, which is every change but a procedure, a `backup` and a `forced_plan`: a transaction and the way to preview it |
//! | `row_edit`, `bulk/`, `by_key/`, `migration/`, `undo/` | Each makes one kind of `Write` |
//! | `transaction/` | Runs a script with a rollback, or commits it, and reads the reply |
//! | `own_script`, `counting`, `own_transactions`, `built_text`, `capture`, `wrapper`, `procedure` | The T-SQL that is sent |
//! | `effects`, `orphans` | What it would set off, and what it would leave behind |
//! | `reports`, `packed_changes`, `aftermath`, `screen` | What came back, and how much of it may be told |

mod aftermath;
mod approval;
mod attempt;
pub mod backup;
mod built_text;
pub mod bulk;
pub mod by_key;
mod capture;
mod change;
mod counting;
mod effects;
pub mod forced_plan;
mod key_hash;
pub mod migration;
mod orphans;
mod outcome;
mod own_script;
mod own_transactions;
mod packed_changes;
pub mod procedure;
mod protocol;
mod question;
mod reports;
mod row_change;
pub mod row_edit;
mod row_statement;
mod sample;
mod screen;
mod target;
pub mod transaction;
pub mod undo;
mod wording;
pub mod wrapper;

pub use self::aftermath::Failed;
pub use self::approval::{Approved, Consent};
pub use self::attempt::{Attempt, rehearse};
pub use self::change::{Preview, Write};
pub use self::outcome::{Outcome, Tally};
pub use self::protocol::{Change, run, run_if_needed};
pub use self::target::Target;
pub use self::wording::Wording;
