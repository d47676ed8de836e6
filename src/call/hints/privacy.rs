//! A refusal by the privacy rules as the caller sees it: which rule applies, and what would work.

use crate::config::{Hiding, Mask};
use crate::error::{Code, Error};
use crate::privacy::{Blocked, Cause, Need, SetOff};

const READ_THE_TABLES: &str = "Query its tables instead: mssql_describe_object shows its text.";
const LEAVE_IT_OUT: &str = "Only a query can use a masked column, and it gets the masked value. Leave \
    the column out, and pick rows by an unmasked key.";
const CHANGE_IT_ELSEWHERE: &str = "Only the user can make this change, outside this server.";
const NEEDS_GRANT: &str = "Ask a DBA to GRANT VIEW DEFINITION to this login's user. Until then, queries \
    can name tables directly.";

impl From<Blocked> for Error {
    fn from(blocked: Blocked) -> Self {
        let Blocked {
            cause,
            through,
            set_off,
        } = blocked;
        match (&cause, &through) {
            (Cause::LookupMisfit { message, hint }, _) => return Error::invalid(message, hint),
            (
                &Cause::NeedsRealValue {
                    mask,
                    need,
                    has_lookup,
                    ..
                },
                None,
            ) => {
                let (message, _) = in_callers_text(&cause);
                let hint = what_would_work(mask, need, has_lookup);
                return Error::new(Code::QueryRefused, message, hint);
            }
            _ => {}
        }
        let (message, hint) = match (&through, set_off) {
            (Some(object), Some(code)) => {
                let (what, _) = inside_module(&cause);
                let message = format!(
                    "The privacy rules refuse this use of {object}: it can set off {code} that {what}."
                );
                let hint = match (&cause, code) {
                    (Cause::Unknown(_) | Cause::NeedsDefinitions | Cause::UnreadableText, _) => {
                        "Ask a DBA to GRANT VIEW DEFINITION to this login's user."
                    }
                    (_, SetOff::Default) => "Give that column a value of your own.",
                    (_, SetOff::Trigger | SetOff::Check) => CHANGE_IT_ELSEWHERE,
                };
                (message, hint)
            }
            (Some(module), None) => {
                let (what, hint) = inside_module(&cause);
                (
                    format!("{module} is refused by the privacy rules: it {what}."),
                    hint,
                )
            }
            (None, _) => in_callers_text(&cause),
        };
        Error::new(Code::QueryRefused, message, hint)
    }
}

fn what_would_work(mask: Mask, need: Need, has_lookup: bool) -> String {
    let remedy = match need {
        Need::Filter if has_lookup => {
            "A lookup works in a single SELECT on the table itself: `column = value` or `column IN (values)`, \
             joined to any other condition by AND. "
        }
        Need::Filter => {
            "To find rows by a value that is known, the user can list the column in MSSQL_MASK_LOOKUP. "
        }
        Need::Join => {
            "Join on an unmasked key. Tokens match only between stored columns of one database that have the \
             same type and case sensitivity. "
        }
        Need::Sort => "Sort by an unmasked column. ",
        Need::ViewColumn => "List the view's other columns by name. ",
        Need::Passing => "Keep it in one query, or in a SELECT … INTO #table. ",
        Need::Unsure => {
            "Give each column its table's alias, list the columns of each INSERT, and keep masked and other \
             values in separate columns. "
        }
        Need::Grouping | Need::Calculation => "",
    };
    let kept = match mask {
        Mask::Token => {
            ", grouped, counted, tested with IS NULL, and compared by = with a token (tok_…)"
        }
        Mask::Year => ", counted, tested with IS NULL, and used through YEAR()",
        Mask::Last4 => ", counted, and tested with IS NULL or LIKE '%1234'",
        Mask::Domain => ", counted, and tested with IS NULL or LIKE '%@example.com'",
        Mask::Null => " only, as NULL",
    };
    format!("{remedy}The masked column can be shown{kept}.")
}

fn in_callers_text(cause: &Cause) -> (String, &'static str) {
    let hint = match cause {
        Cause::Hidden { name, hiding } => {
            let rule = match hiding {
                Hiding::Denied(rule) => format!("MSSQL_DENY_TABLES has {rule}"),
                Hiding::NotAllowed => "MSSQL_ALLOWED_TABLES does not have it".to_owned(),
            };
            let hint = "Only the user can change that. mssql_list_tables shows the tables that can be used.";
            return (format!("{name} is hidden: {rule}."), hint);
        }
        Cause::SystemObject(_) => {
            "Catalog views such as sys.tables and sys.columns work, and so does mssql_diagnose."
        }
        Cause::SystemColumn { .. } => "List that view's other columns by name.",
        Cause::Ambiguous(_) => {
            "Give each table a plain alias that no database has as its name, and end each statement with a semicolon."
        }
        Cause::Receiver(_) => "Give it another name. The user can change it elsewhere.",
        Cause::Transfer(_) => {
            "Move only tables that have no trigger, in a call of their own. Drop a module, and create it in the new schema."
        }
        Cause::MaskedColumn { .. } => LEAVE_IT_OUT,
        Cause::AllColumns { .. } => "List the columns by name, without the masked ones.",
        Cause::TiedColumn { .. } => "Leave that column as it is. The user can change it elsewhere.",
        Cause::TiedKey { .. } | Cause::SteeredDefault { .. } => CHANGE_IT_ELSEWHERE,
        Cause::Planted { .. } => {
            "Make such a column empty and with no default, or give it another name. Write to its table's other \
             columns in a later call, and list the columns of a SELECT … INTO by name."
        }
        Cause::MaskedObject { .. } => {
            "A query can read it in a FROM clause, and a write can change its tables' unmasked columns."
        }
        Cause::IndexHint { .. } => "Leave the hint out.",
        Cause::Bypass(word) if word.contains("BROWSE") => "Leave it out.",
        Cause::FullText => "Use LIKE on the columns that are not masked.",
        Cause::GraphPattern => "Join the tables on their unmasked keys instead.",
        Cause::ReservedName(_) => "Give it another name.",
        Cause::TooLarge => "Split it, or name fewer views and masked tables.",
        Cause::UnreadableText => "Split it into several calls.",
        Cause::NeedsDefinitions | Cause::Unknown(_) => NEEDS_GRANT,
        Cause::NeedsClassifications => inside_module(cause).1,
        _ => "Name the tables in plain queries and statements.",
    };
    let (what, _) = inside_module(cause);
    (
        format!("The privacy rules refuse this text: it {what}."),
        hint,
    )
}

/// What the text does, to follow "it". A hidden name is not given, since the caller has not used it.
fn inside_module(cause: &Cause) -> (String, &'static str) {
    let what = match cause {
        Cause::Hidden {
            hiding: Hiding::Denied(_),
            ..
        } => {
            let hint = "Query the tables that mssql_list_tables shows.";
            return (
                "reaches an object that MSSQL_DENY_TABLES hides".to_owned(),
                hint,
            );
        }
        Cause::Hidden {
            hiding: Hiding::NotAllowed,
            ..
        } => {
            let hint =
                "Only the user can allow its tables too. Query those that mssql_list_tables shows.";
            return (
                "reaches a table that MSSQL_ALLOWED_TABLES does not have".to_owned(),
                hint,
            );
        }
        Cause::Unknown(_) | Cause::NeedsDefinitions => {
            return (
                "may reach an object that this login cannot see".to_owned(),
                NEEDS_GRANT,
            );
        }
        Cause::UnreadableText => {
            let what = "has or uses a text that cannot be read: encrypted, CLR code, or hidden from this login";
            return (what.to_owned(), NEEDS_GRANT);
        }
        Cause::NeedsClassifications => {
            let what = "needs the classifications, for MSSQL_MASK_CLASSIFIED, and this login cannot see them";
            let hint =
                "Ask a DBA to GRANT VIEW ANY SENSITIVITY CLASSIFICATION to this login's user.";
            return (what.to_owned(), hint);
        }
        Cause::SystemObject(name) => format!("uses {name}, a system object that may hold values"),
        Cause::SystemColumn { view, column } => {
            format!("can read {column} of {view}, which may hold values")
        }
        Cause::Ambiguous(name) => format!("has the name {name} where it could be read in two ways"),
        Cause::Receiver(name) => {
            format!("defines {name}, to which existing code may pass masked or hidden values")
        }
        Cause::Transfer(name) => {
            format!("moves {name} to a schema where the names in its code could mean other tables")
        }
        Cause::Bypass(word) => format!("uses {word}, which can reach values past the masks"),
        Cause::DynamicSql => "holds dynamic SQL, which could name anything".to_owned(),
        Cause::OtherServer => "reads another server, where the rules cannot be checked".to_owned(),
        Cause::MaskedColumn { column, rule } => format!("names {column}, which is masked ({rule})"),
        Cause::AllColumns { table, rule } => {
            format!("can use columns of {table} without naming them, and some are masked ({rule})")
        }
        Cause::TiedColumn { column, masked } => {
            format!(
                "may change {column}, which shares a unique key or a check with the masked {masked}"
            )
        }
        Cause::TiedKey { column } => format!(
            "may change {column}, which a foreign key matches with masked or hidden values, so its outcome would confirm a guess"
        ),
        Cause::Planted { column, rule } => format!(
            "could put chosen values in {column}, which would be masked ({rule}), and their tokens would give other rows away"
        ),
        Cause::SteeredDefault { column, rule } => format!(
            "would fill the masked {column} from an identity or a default that can be steered ({rule})"
        ),
        Cause::MaskedObject { name, rule } => {
            format!("uses {name} in a way that cannot be masked ({rule})")
        }
        Cause::NeedsRealValue {
            column, rule, need, ..
        } => {
            let action = match need {
                Need::Filter => "tests",
                Need::Join => "matches another column with",
                Need::Sort => "picks or numbers rows in the order of",
                Need::Grouping => "needs to tell apart the values of",
                Need::Calculation => "calculates with",
                Need::ViewColumn => "uses a view's column that is computed from",
                Need::Passing => "hands a variable, a function or another table",
                Need::Unsure => "may filter, join or calculate with",
            };
            format!("{action} {column}, which is masked ({rule}), so its answer could be wrong")
        }
        Cause::LookupMisfit { message, .. } => message.clone(),
        Cause::CannotExpand(why) => {
            format!("reads masked columns, and cannot be rewritten since {why}")
        }
        Cause::AggregatedArgument => {
            let what = "reads masked columns and aggregates with a parameter, so it can be rewritten only \
                where that argument is a literal or a variable";
            let hint = "Put the argument in a variable or in `params` first, or query the function's tables.";
            return (what.to_owned(), hint);
        }
        Cause::IndexHint { table } => {
            format!("has an index hint on {table}, which is read through a mask")
        }
        Cause::FullText => "has a full-text predicate beside a masked table".to_owned(),
        Cause::GraphPattern => "has a graph pattern beside a masked table".to_owned(),
        Cause::ReservedName(name) => format!("names {name}, which holds the mask key"),
        Cause::TooLarge => "is too large or too deeply nested once it is rewritten".to_owned(),
    };
    (what, READ_THE_TABLES)
}
