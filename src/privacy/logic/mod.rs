//! Whether a text's logic is still right on masked values.
//!
//! The values are masked before the text sees them, so nothing leaks if this errs. It has two effects beside a
//! refusal: a lookup's condition moves into the masking subquery, and a view's own mask is left out where its
//! column is surely masked already.

mod kept;
mod lookups;
mod sources;
mod state;
mod verdict;
mod walk;

pub use self::lookups::Lookup;
pub use self::sources::Sources;
pub use self::verdict::{of_callers_text, of_view};
