//! A batch that starts with a misspelt keyword reads as the call of a procedure.

use super::refusal::Reason;
use crate::tsql::{Callee, Exec};

const VERBS: [&str; 9] = [
    "SELECT", "WITH", "DECLARE", "INSERT", "UPDATE", "DELETE", "MERGE", "CREATE", "ALTER",
];

pub fn misspelt_keyword(exec: &Exec) -> Option<Reason> {
    let (Callee::Procedure(procedure), true) = (&exec.callee, exec.is_bare) else {
        return None;
    };
    let word = procedure.alone()?.to_ascii_uppercase();
    let is_near = |verb: &&str| strsim::osa_distance(&word, verb) == 1;
    let keyword = VERBS.into_iter().find(is_near)?;
    Some(Reason::Misspelt { keyword })
}
