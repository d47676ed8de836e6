//! The most that a text may have, if a tree is to be built from it.

pub const MAX_BYTES: usize = 64 << 20;
/// Real plans reach a few hundred levels: each operator takes two, and each nested CASE three.
pub const MAX_DEPTH: usize = 2_000;
/// The tree parser compares each of an element's attributes with all the others.
pub const MAX_ATTRIBUTES: usize = 128;
/// The tree parser does the same with the namespaces that are in scope. A plan declares three.
pub const MAX_NAMESPACES: usize = 16;
