//! Why a text cannot be split into tokens, and where.

pub const MAX_BYTES: usize = 1024 * 1024;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Unreadable {
    TooLong {
        bytes: usize,
    },
    At {
        /// What stands there, as the subject of a sentence.
        found: String,
        place: Place,
        flaw: Flaw,
    },
}

/// What keeps a text from being split, or lets it be split in two ways.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    NulCharacter,
    UnknownCharacter,
    OdbcCommentEscape,
    SqlcmdVariable,
    SqlcmdCommand,
    Markdown,
    Backtick,
    UnopenedParenthesis,
    NestedTooDeeply,
    AmbiguousCommentEnd,
    UnclosedComment,
    UnclosedQuote { closer: char },
    NumberTouchesComment,
    NumberTouchesKeyword,
    BinaryContinuesIntoWord,
    DisguisedKeyword,
}

/// A position in the text. Both numbers start at 1, and columns count characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub line: u32,
    pub column: u32,
}

impl Place {
    pub fn of(text: &str, offset: usize) -> Self {
        let line_start = text[..offset].rfind('\n').map_or(0, |at| at + 1);
        let line = text[..line_start].matches('\n').count() + 1;
        let column = text[line_start..offset].chars().count() + 1;
        Self {
            line: line as u32,
            column: column as u32,
        }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "line {}, column {}", self.line, self.column)
    }
}
