//! What a command writes for its reader.

use std::io::Write;

/// Unlike `println!`, it does not panic when the reader has left, as `head` does.
pub(super) fn print(text: &str) {
    let _ = writeln!(std::io::stdout(), "{text}");
}
