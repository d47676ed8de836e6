//! What the text formats share.

use crate::driver::{Column, Value};
use crate::files::error::Result;

/// Turns result sets into text, at the end of `out`.
pub trait Encoder: Send {
    fn start_set(&mut self, columns: &[Column], out: &mut Vec<u8>) -> Result<()>;

    fn add_row(&mut self, row: &[Value], out: &mut Vec<u8>);

    /// Gives the number of cells that were marked as text, so as not to be run as formulas.
    fn finish(&mut self, _out: &mut Vec<u8>) -> u64 {
        0
    }
}
