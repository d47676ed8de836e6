//! The first words of a statement about the schema, such as `CREATE UNIQUE INDEX`.

use crate::tsql::tokens::Tokens;

const INDEX_ADJECTIVES: &str =
    "UNIQUE CLUSTERED NONCLUSTERED COLUMNSTORE PRIMARY SELECTIVE XML SPATIAL JSON VECTOR";

const VERBS: [(&str, Verb); 5] = [
    ("CREATE", Verb::Create),
    ("ALTER", Verb::Alter),
    ("DROP", Verb::Drop),
    ("TRUNCATE", Verb::Truncate),
    ("UPDATE", Verb::Update),
];

const SUBJECTS: [(&str, Subject); 11] = [
    ("TABLE", Subject::Table),
    ("INDEX", Subject::Index),
    ("VIEW", Subject::View),
    ("PROC PROCEDURE", Subject::Procedure),
    ("FUNCTION", Subject::Function),
    ("TRIGGER", Subject::Trigger),
    ("SCHEMA", Subject::Schema),
    ("SEQUENCE", Subject::Sequence),
    ("TYPE", Subject::Type),
    ("SYNONYM", Subject::Synonym),
    ("STATISTICS", Subject::Statistics),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Create,
    /// This includes `CREATE OR ALTER`.
    Alter,
    Drop,
    Truncate,
    Rename,
    /// Of statistics.
    Update,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    Table,
    Index,
    View,
    Procedure,
    Function,
    Trigger,
    Schema,
    Sequence,
    Type,
    Synonym,
    Statistics,
    /// Whatever `sp_rename` renames.
    Object,
    /// An extended property.
    Property,
}

pub struct Heading {
    pub verb: Verb,
    pub subject: Subject,
    /// The index after its last word.
    pub end: usize,
}

impl Subject {
    pub fn is_module(self) -> bool {
        matches!(
            self,
            Self::View | Self::Procedure | Self::Function | Self::Trigger
        )
    }
}

impl Heading {
    /// `None` if it is about something else, such as a login or a database.
    pub fn read(tokens: &Tokens, start: usize) -> Option<Self> {
        let (verb, after_verb) = if tokens.reads(start, &["CREATE", "OR", "ALTER"]) {
            (Verb::Alter, start + 3)
        } else {
            let (_, verb) = VERBS.iter().find(|(word, _)| tokens.is(start, word))?;
            (*verb, start + 1)
        };
        let word = tokens.skip(after_verb, INDEX_ADJECTIVES);
        let &(_, subject) = SUBJECTS.iter().find(|(words, _)| tokens.is(word, words))?;
        (word == after_verb || subject == Subject::Index).then_some(Self {
            verb,
            subject,
            end: word + 1,
        })
    }
}
