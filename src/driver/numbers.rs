//! The one table of SQL Server's error numbers. Messages come in the login's language, so only numbers are relied on.

use crate::quirks::babelfish;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    /// Azure failover, throttling or resuming; a database or replica that is not ready yet.
    Transient,
    DeadlockVictim,
    LockTimeout,

    LoginFailed,
    UntrustedDomain,
    AccountClosed,
    PasswordExpired,
    LogonTrigger,
    DatabaseNotOpened,
    NoUserInDatabase,
    WrongReplica,
    Firewall,

    PermissionDenied,
    /// Denied on the database as a whole, as SHOWPLAN is.
    DatabasePermissionDenied,
    UnknownColumn,
    UnknownObject,
    UndeclaredVariable,
    ConstraintViolated,
    NullNotAllowed,
    DuplicateKey,
    /// A column is neither in `GROUP BY` nor in an aggregate.
    NotGrouped,
    /// A number is too large for its type.
    Overflow,
    ValueDoesNotFit,
    DivideByZero,
    SubqueryHasManyRows,
    NeedsSnapshot,
    /// The transaction began under another isolation level.
    TooLateForSnapshot,
    /// A row passed the 8,060 bytes of a page.
    RowTooWide,
    /// A default that draws from a sequence allows no `TOP`.
    RefusesTop,
    /// A `ROLLBACK` named a transaction that is not the outermost.
    UnknownTransactionName,
    /// The statement is not allowed inside a transaction, and so did not run.
    RefusesTransaction,
    /// A trigger or procedure ended the transaction itself, perhaps with a COMMIT.
    TransactionEnded,
    /// The text sent more result sets than `WITH RESULT SETS` declared.
    UndeclaredResultSet,
    /// By RAISERROR or THROW.
    RaisedByUser,
    Other,
}

impl Meaning {
    pub fn of(number: u32) -> Self {
        match number {
            615 | 921 | 922 | 926 | 941 | 952 | 983 | 988 | 4221 | 6005 | 10928 | 10929 | 10936
            | 18401 | 40143 | 40197 | 40501 | 40540 | 40613 | 49918 | 49919 | 49920 => {
                Self::Transient
            }
            1205 => Self::DeadlockVictim,
            1222 => Self::LockTimeout,

            18456 => Self::LoginFailed,
            18452 => Self::UntrustedDomain,
            18470 | 18486 => Self::AccountClosed,
            18487 | 18488 => Self::PasswordExpired,
            17892 => Self::LogonTrigger,
            911 | 4060 | 4064 => Self::DatabaseNotOpened,
            916 => Self::NoUserInDatabase,
            976 | 978 | 979 | 982 => Self::WrongReplica,
            40615 | 40914 | 47073 => Self::Firewall,

            229 | 230 | 297 | 300 | 368 | 371 | 373 => Self::PermissionDenied,
            262 => Self::DatabasePermissionDenied,
            207 => Self::UnknownColumn,
            208 => Self::UnknownObject,
            137 => Self::UndeclaredVariable,
            513 | 547 | 550 => Self::ConstraintViolated,
            515 => Self::NullNotAllowed,
            8120 | 8121 | 8127 => Self::NotGrouped,
            2601 | 2627 => Self::DuplicateKey,
            220 | 232 | 8115 => Self::Overflow,
            235 | 241 | 242 | 244 | 245 | 248 | 293..=296 | 298 | 2628 | 3623 | 8114 | 8152 => {
                Self::ValueDoesNotFit
            }
            8134 => Self::DivideByZero,
            512 => Self::SubqueryHasManyRows,
            41368 => Self::NeedsSnapshot,
            3951 => Self::TooLateForSnapshot,
            511 | 1701 => Self::RowTooWide,
            11739 => Self::RefusesTop,
            6401 => Self::UnknownTransactionName,
            226 | 574 | 12331 => Self::RefusesTransaction,
            266 | 3609 | 3902 => Self::TransactionEnded,
            11535 => Self::UndeclaredResultSet,
            50_000..babelfish::FIRST_ERROR_NUMBER => Self::RaisedByUser,
            _ => Self::Other,
        }
    }

    /// Errors of permissions, values and constraints. The server understood the text, so rewording it would not help.
    pub fn is_found_at_run_time(self) -> bool {
        self.is_missing_permission()
            || self.is_violation()
            || matches!(
                self,
                Self::ValueDoesNotFit
                    | Self::SubqueryHasManyRows
                    | Self::Overflow
                    | Self::DivideByZero
            )
    }

    /// Of a constraint or a unique index.
    pub fn is_violation(self) -> bool {
        matches!(
            self,
            Self::ConstraintViolated | Self::NullNotAllowed | Self::DuplicateKey
        )
    }

    pub fn is_missing_permission(self) -> bool {
        matches!(
            self,
            Self::PermissionDenied | Self::DatabasePermissionDenied | Self::NoUserInDatabase
        )
    }
}

impl crate::error::Error {
    pub fn meaning(&self) -> Option<Meaning> {
        self.number.map(Meaning::of)
    }
}
