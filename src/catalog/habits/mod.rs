//! How a database is really queried, as its views, functions, procedures and Query Store show.

mod learning;
mod tally;
mod texts;

pub use self::tally::{Habits, LearnedFilter, LearnedJoin};
pub use self::texts::Texts;
pub(super) use self::texts::{MODULES_TO_LEARN, RECORDED_QUERIES};
