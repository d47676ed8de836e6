//! What a value is once the masks are on.

use crate::config::Mask;
use crate::privacy::blocked::{Blocked, Cause, Need};
use crate::privacy::masks::{Holding, Masked};

#[derive(Clone, Copy)]
pub(in crate::privacy) enum State<'m> {
    /// It is what it would be with no masks.
    Real,
    /// The constant, which suits any column.
    Null,
    /// It is the mask of what it would be.
    Masked(&'m Masked),
    /// Each value is one or the other, or has one of several masks. It can only be shown.
    Mixed(&'m Masked),
    /// The same, where all are masked alike but for tokens that do not agree.
    Unlike(&'m Masked),
    Wrong(Fault<'m>),
}

/// Why a value or a use would be wrong.
#[derive(Clone, Copy)]
pub(in crate::privacy) struct Fault<'m> {
    pub masked: &'m Masked,
    pub need: Need,
}

impl<'m> State<'m> {
    pub fn of(masked: &'m Masked) -> Self {
        match masked.holding {
            Holding::Masked => Self::Masked(masked),
            Holding::Unlike => Self::Unlike(masked),
            Holding::Mixed => Self::Mixed(masked),
            Holding::Computed => Self::Wrong(Fault {
                masked,
                need: Need::ViewColumn,
            }),
        }
    }

    /// The column that it holds or is made from, if any.
    pub fn masked(self) -> Option<&'m Masked> {
        match self {
            Self::Real | Self::Null => None,
            Self::Masked(masked) | Self::Mixed(masked) | Self::Unlike(masked) => Some(masked),
            Self::Wrong(fault) => Some(fault.masked),
        }
    }

    /// Of a value that is this or the other.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Wrong(_), _) | (_, Self::Null) => self,
            (_, Self::Wrong(_)) | (Self::Null, _) => other,
            (Self::Masked(own), Self::Masked(more)) if own.agrees_with(more) => self,
            (Self::Masked(own) | Self::Unlike(own), Self::Masked(more) | Self::Unlike(more))
                if own.mask == more.mask =>
            {
                Self::Unlike(own)
            }
            // One that hides whether a value is there speaks for both.
            _ => [self.masked(), other.masked()]
                .into_iter()
                .flatten()
                .min_by_key(|masked| masked.mask != Mask::Null)
                .map_or(Self::Real, Self::Mixed),
        }
    }

    /// For a use that needs the real value.
    pub fn require_real(self, need: Need) -> Result<(), Fault<'m>> {
        match self {
            Self::Real | Self::Null => Ok(()),
            Self::Wrong(fault) => Err(fault),
            Self::Masked(masked) => Err(Fault { masked, need }),
            Self::Mixed(masked) | Self::Unlike(masked) => Err(Fault {
                masked,
                need: Need::Unsure,
            }),
        }
    }

    /// For a use that needs to know only which values are equal.
    pub fn require_distinct(self, need: Need) -> Result<(), Fault<'m>> {
        match self {
            Self::Masked(masked) if masked.mask == Mask::Token => Ok(()),
            _ => self.require_real(need),
        }
    }

    /// For a use that needs to know only whether there is a value.
    pub fn require_presence(self) -> Result<(), Fault<'m>> {
        match self.masked() {
            Some(masked) if masked.mask == Mask::Null => Err(Fault {
                masked,
                need: Need::Filter,
            }),
            _ => self.require_no_fault(),
        }
    }

    pub fn require_no_fault(self) -> Result<(), Fault<'m>> {
        match self {
            Self::Wrong(fault) => Err(fault),
            _ => Ok(()),
        }
    }
}

impl From<Fault<'_>> for Blocked {
    fn from(Fault { masked, need }: Fault) -> Self {
        Cause::NeedsRealValue {
            column: masked.origin.clone(),
            rule: masked.rule.clone(),
            mask: masked.mask,
            need,
            has_lookup: masked.lookup_type.is_some(),
        }
        .into()
    }
}
