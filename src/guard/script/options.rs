//! What becomes of a `SET` in a script that writes.

use crate::tsql::{Setting, listed};

/// A script always runs as though these were off.
const ALREADY_OFF: &str = "FMTONLY IMPLICIT_TRANSACTIONS NOEXEC";

pub enum Treatment {
    /// The rules of a read must pass it.
    AsInRead,
    Refused,
    LeftOut,
    /// Deployment scripts give up by `SET NOEXEC ON`. It would also skip our own rollback.
    Stops,
}

pub fn treatment_of(setting: &Setting) -> Treatment {
    match setting {
        Setting::Switches { names, is_on: true } if names == &["NOEXEC"] => Treatment::Stops,
        Setting::Switches { is_on: true, .. } => Treatment::AsInRead,
        Setting::Switches { names, .. } if names.iter().all(|it| listed(it, ALREADY_OFF)) => {
            Treatment::LeftOut
        }
        // It would let errors pass.
        Setting::Switches { names, .. } if names.iter().any(|it| it == "XACT_ABORT") => {
            Treatment::Refused
        }
        Setting::Value { name, value } if name == "ROWCOUNT" && value == "0" => Treatment::LeftOut,
        // It would cut changes short.
        Setting::Value { name, .. } if name == "ROWCOUNT" => Treatment::Refused,
        _ => Treatment::AsInRead,
    }
}
