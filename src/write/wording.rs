//! What a write says. Its approval is bound to this, and the audit log records it.

use crate::driver::Param;
use crate::identity::Digest;

pub struct Wording<'a> {
    pub statement: &'a str,
    pub params: Vec<&'a Param>,
    pub basis: Option<Basis>,
}

/// Something outside the call that a write is made from, and that may change after its preview.
#[derive(Clone, Copy)]
pub struct Basis {
    pub noun: &'static str,
    pub digest: Digest,
}
