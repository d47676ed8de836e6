//! Why the current user could not be proved to a server.

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum KerberosProblem {
    #[error("the Kerberos library cannot be loaded")]
    NoLibrary,
    #[error("this user has no valid ticket")]
    NoTicket,
    #[error("no domain controller can be reached")]
    NoController,
    #[error("the domain does not know that SPN")]
    UnknownSpn,
    #[error("the server cannot read a ticket for that SPN")]
    SpnOfAnother,
    #[error("the clocks are too far apart")]
    Clock,
    #[error("the system refused")]
    Other,
}

/// What the system's security library said, in its own words.
pub(super) struct Complaint {
    pub problem: KerberosProblem,
    pub cause: String,
}
