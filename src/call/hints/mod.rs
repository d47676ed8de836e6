//! Gives each lower layer's error its code and its hint, and fits that hint to the call that failed.

mod driver;
mod files;
mod fit;
mod guard;
mod privacy;
mod routing;

pub use self::driver::TRY_VALIDATE;
pub(super) use self::fit::Hints;
