//! What a command writes for its reader.

use std::io::{IsTerminal, Write};

use crate::call::Progress;
use crate::files::table;

/// Unlike `println!`, it does not panic when the reader has left, as `head` does.
pub(super) fn print(text: &str) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

/// On a terminal, each report replaces the one before.
pub(super) fn progress() -> Progress {
    if !std::io::stderr().is_terminal() {
        return Progress::default();
    }
    Progress::new(|message| _ = write!(std::io::stderr(), "{}\r", table::printable(&message)))
}
