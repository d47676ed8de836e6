//! Taking a committed change back. A commit keeps its rows as they were before and after, and an
//! undo replays them backwards.

mod changed;
mod obstacles;
mod prepared;
mod record;
mod reverse;
mod store;

pub(super) use self::obstacles::obstacle;
pub use self::prepared::Undo;
pub use self::reverse::Reversal;
pub(super) use self::store::{MAX_BYTES, TOO_LARGE, Undoable, keep, would_not_be_kept};
pub use self::store::{Summary, recent, summary};
