//! The size of the memory budget.

use super::section::Section;
use crate::error::Result;

const LEAST: usize = 32 << 20;
const DEFAULT: usize = 512 << 20;
/// The default leaves room for this many of the largest result that is allowed.
const RESULTS_IN_DEFAULT: usize = 12;

pub(super) fn read(top: &Section) -> Result<Option<usize>> {
    let accepts = "a size of at least 32MB, such as 512MB or 2GB, or a number of bytes";
    let parse = |text: &str| bytes_of(text).filter(|bytes| *bytes >= LEAST);
    top.own("max_memory").parsed(accepts, parse)
}

pub(super) fn by_default(largest_result: usize) -> usize {
    DEFAULT.max(largest_result.saturating_mul(RESULTS_IN_DEFAULT))
}

fn bytes_of(text: &str) -> Option<usize> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit: usize = match text[number.len()..].to_lowercase().as_str() {
        "" => 1,
        "m" | "mb" | "mib" => 1 << 20,
        "g" | "gb" | "gib" => 1 << 30,
        _ => return None,
    };
    number.trim().parse::<usize>().ok()?.checked_mul(unit)
}
