//! What becomes of masked columns in the query of a view or an inline function.

mod lineage;
mod logic;
mod text;

use self::lineage::{Lineage, Origin};
use self::logic::Flow;
pub use self::text::{Sources, View};
use super::blocked::Result;
use super::masks::Masked;

/// Gives a view's masked columns. Refuses a view whose logic would go wrong on masked values.
pub fn masks(view: &View) -> Result<Vec<Masked>> {
    let lineage = Lineage::of(view);
    let mut masks = Vec::new();
    for guess in Flow::follow(view, &lineage)? {
        match lineage.of_column(&guess.column) {
            Origin::Real => {}
            Origin::Masked(masked) => masks.push(Masked {
                column: guess.column,
                ..masked
            }),
            Origin::Unknown => masks.push(Masked {
                is_certain: false,
                ..guess
            }),
        }
    }
    Ok(masks)
}
