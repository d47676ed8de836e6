//! The guard's refusal as the caller sees it: with a code, and with what to do next.

use crate::error::{Code, Error};
use crate::guard::{Reason, Refusal};
use crate::tsql::Flaw;

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let hint = advice(&refusal);
        Error {
            line: refusal.place().map(|place| place.line),
            ..Error::new(Code::QueryRefused, refusal.to_string(), hint)
        }
    }
}

fn advice(refusal: &Refusal) -> String {
    match refusal {
        Refusal::TooLong { .. } => "Split it. Long values can go in `params`.".to_owned(),
        Refusal::Empty => "Send a SELECT statement.".to_owned(),
        Refusal::NoChange => "To read, call mssql_query.".to_owned(),
        Refusal::Ambiguous => {
            "Put names in brackets, and end each statement with a semicolon.".to_owned()
        }
        Refusal::At { reason, .. } => hint_for(reason),
        Refusal::Nested { inner, .. } => advice(inner),
        Refusal::Several(offences) => {
            let mut hints = Vec::new();
            for hint in offences.iter().map(advice) {
                if !hints.contains(&hint) {
                    hints.push(hint);
                }
            }
            hints.join(" ")
        }
    }
}

fn hint_for(reason: &Reason) -> String {
    let hint = match reason {
        Reason::Unreadable(Flaw::NulCharacter) => {
            "Remove it. A value that holds one can go in `params`."
        }
        Reason::Unreadable(Flaw::UnknownCharacter) => {
            "Put text in plain quotes, N'…', and names in brackets, […]."
        }
        Reason::Unreadable(Flaw::OdbcCommentEscape) => {
            "If it is a comment, put a space after the `--`. Write an ODBC escape in braces: {fn \
             PI()}."
        }
        Reason::Unreadable(Flaw::SqlcmdVariable) => {
            "Write its value in its place. A migration may give it by a :setvar line, and the environment is never read."
        }
        Reason::Unreadable(Flaw::SqlcmdCommand) => {
            "Of sqlcmd's commands, only :setvar with a plain value and :on error exit run, in mssql_execute_ddl. \
             Put a file's text in place of :r, and pick a server by `connection`."
        }
        Reason::Unreadable(Flaw::Markdown) => {
            "Send the SQL alone, without the code fence around it."
        }
        Reason::Unreadable(Flaw::Backtick) => "T-SQL quotes names with brackets: [Order Details].",
        Reason::Unreadable(Flaw::UnopenedParenthesis) => "Balance the parentheses.",
        Reason::Unreadable(Flaw::NestedTooDeeply) => {
            "Flatten the expression, or split it with CTEs."
        }
        Reason::Unreadable(Flaw::AmbiguousCommentEnd) => {
            "End the comment with a line feed, or remove it."
        }
        Reason::Unreadable(Flaw::UnclosedComment) => "Comments nest: close each /* with */.",
        Reason::Unreadable(Flaw::UnclosedQuote { closer }) => &format!(
            "Close it with {closer}. Inside it, write {closer}{closer}; a backslash escapes \
             nothing."
        ),
        Reason::Unreadable(Flaw::NumberTouchesComment) => "Finish the number before the comment.",
        Reason::Unreadable(Flaw::NumberTouchesKeyword) => "Put a space after it.",
        Reason::Unreadable(Flaw::BinaryContinuesIntoWord) => {
            "Start the line with hexadecimal digits and a space, or write the value on one line."
        }
        Reason::Unreadable(Flaw::DisguisedKeyword) => "Put the name in brackets.",

        Reason::SecondStatement => "End the statement before it with a semicolon.",
        Reason::MissingObjectName => {
            "An object's name belongs here. Put a reserved word in \
            brackets."
        }
        Reason::OutsideFunction => {
            "This function reads the server's files or calls another service. Query tables and \
             views instead."
        }
        Reason::PostgresFunction => {
            "On Babelfish this can call a function of PostgreSQL whose effect no rollback takes back. \
             Write a function or table of your own with its schema, and a column without its table."
        }
        Reason::LinkedServer => "Linked servers are off limits. Add that server as a connection.",
        Reason::DatabaseNotAllowed { allowed } => {
            &format!("MSSQL_DATABASES allows only: {}.", allowed.join(", "))
        }

        Reason::NotAStatement => "Check the spelling, and the semicolon before it.",
        Reason::NoToolRunsThis => {
            "No tool of this server runs that statement, so the user must run it elsewhere. If the \
             word is a name, put it in brackets."
        }
        Reason::ChangesRows => {
            "Only #temporary tables and @table variables can be changed here, by the name or \
             alias that their FROM gives them. For a real table, use mssql_execute_write."
        }
        Reason::ChangesSchema => {
            "Only #temporary tables and their indexes can be made or changed here. For a real \
             object or its statistics, use mssql_execute_ddl."
        }
        Reason::SelectInto => "INTO takes only a #temporary table or a @table variable here.",
        Reason::SharedTable => {
            "Other sessions can see such a table. Give it a name with a single #, and no database \
             or schema before it."
        }
        Reason::DisguisedTarget => {
            "An alias or a CTE has the name of the table that this changes. Give it another name."
        }
        Reason::NestedChange => {
            "A change may not stand inside parentheses. Make it a statement of its own, with \
             OUTPUT … INTO a #temporary table."
        }
        Reason::InsertExec => {
            "INSERT … EXEC takes only a system procedure that reads, such as sp_tables. Use INSERT … SELECT."
        }
        Reason::ReachesFurther => {
            "This reaches another table. Change only the #temporary table's own columns and constraints."
        }
        Reason::CursorWrites => {
            "Cursors only read here. Leave out GLOBAL, SCROLL_LOCKS, FOR UPDATE and WHERE CURRENT OF."
        }
        Reason::WritesToLog => "WITH LOG writes to the server's log. Leave it out.",
        Reason::BlockingLockHint => {
            "This hint would block writers. Remove it. If it is a column, put its table's alias \
             before it."
        }
        Reason::ConditionalUse => {
            "USE may not depend on IF, WHILE or RETURN, or stand inside BEGIN … END."
        }
        Reason::UseInsideBatch => {
            "Variables do not follow a USE that comes after other work. Put the USE first, or put \
             GO before it."
        }
        Reason::UseAfterOption => {
            "Each database has a session of its own, which would lack the SET options above. Send \
             each database's part in a call of its own, or use three-part names."
        }
        Reason::RepeatedBatch => "GO takes no count here but 1. Use a WHILE loop.",
        Reason::TooManyBatches { most } => &format!("A script may have {most} batches. Split it."),
        Reason::Misspelt { keyword } => &format!("Did you mean {keyword}?"),
        Reason::ProcedureCall => {
            "Procedures run only through mssql_execute_procedure. mssql_describe_object shows \
             their text."
        }
        Reason::SystemProcedure => {
            "Only system procedures that read run here, such as sp_help, sp_helptext, sp_columns, \
             sp_spaceused and sp_who2. If this one is a user's own, give its schema."
        }
        Reason::Namesake => "That could be a user's procedure. Leave out the schema, or write sys.",
        Reason::UpdatesUsage => {
            "@updateusage writes. Leave it out, and give each argument after the first by its name."
        }
        Reason::DynamicSql => "Dynamic SQL does not run here. Send the statement itself.",
        Reason::OutsideDataSource => {
            "Outside data sources are off limits. Add that server as a connection."
        }
        Reason::SessionOption => {
            "This option would change how the text is read, end the transaction or lift a limit. \
             Leave it out. For a plan, call mssql_explain_query."
        }
        Reason::LongLockWait { most_milliseconds } => &format!(
            "A lock may be awaited for {most_milliseconds} ms. Only the user can raise that, by MSSQL_LOCK_TIMEOUT."
        ),
        Reason::TransactionControl => {
            "Leave it out: the whole text already runs in one transaction, which is rolled back."
        }
        Reason::Jump => "Labels and GOTO do not run here. Use IF, WHILE and RETURN.",
        Reason::ShowOrDescribe => {
            "T-SQL has no such statement. Call mssql_list_tables or mssql_describe_table."
        }
        Reason::Explain => "T-SQL has no such statement. Call mssql_explain_query.",
        Reason::AdvancesSequence => {
            "NEXT VALUE FOR advances the sequence for good. Read current_value from sys.sequences."
        }

        Reason::NotOneWrite => {
            "An INSERT, UPDATE, DELETE or MERGE may not hold another change, an EXEC or an outside \
             data source. OUTPUT … INTO takes only a #temporary table or a @table variable."
        }
        Reason::UnfilteredWrite => {
            "An UPDATE or a DELETE needs a WHERE or a join that picks its rows, with or without TOP."
        }
        Reason::ReservedName => "Names that start with mcp_ are this server's own. Use another.",
        Reason::UnfinishedTransaction => {
            "A transaction cannot stay open after the call. Add the COMMIT, or leave both out: the \
             preview already rolls back."
        }
        Reason::Savepoint => "The script is one transaction, kept or undone whole. Leave it out.",
        Reason::ProcedureInScript => {
            "A procedure runs through mssql_execute_procedure, or in a migration. In place of \
             dynamic SQL, send the statement itself."
        }
        Reason::AlwaysStops => {
            "SET NOEXEC ON would end the script here, every time. For a check of its syntax, leave \
             it out and read the preview."
        }
        Reason::NeedsOwnBatch => {
            "A view, procedure, function, trigger or schema needs a batch of its own. Put GO before \
             and after it. In place of an IF, use CREATE OR ALTER."
        }
        Reason::ReturnBeforeSharing => {
            "A batch whose temporary table a later batch uses cannot RETURN. Use IF."
        }
        Reason::TooMuchSharing { most } => &format!(
            "At most {most} batches may make temporary tables for later ones. Make them in one batch."
        ),

        Reason::ProcedureInMigration => {
            "Of the system procedures, a migration may call those that read, rename, refresh or \
             describe objects. A plan is forced by a call of its own, with just its two ids. Others reach beyond the schema, so the user must run them elsewhere. \
             An allowed procedure must be in this database, with a name that does not start with sp_."
        }
        Reason::ReseedsOldTable => {
            "A rollback may not take a new seed back, so DBCC CHECKIDENT runs only on a table that \
             this migration has just made, named in the same way. The user must run it elsewhere."
        }
        Reason::UnreadText => {
            "The text that this would run cannot be read beforehand. Write it in the EXEC itself, with \
             no status or options, and a variable only for a name: EXEC(N'ALTER TABLE t DROP CONSTRAINT ' + @name). Or \
             look the names up with mssql_query, and send the statements."
        }
        Reason::NotOneName => {
            "In a built text, a variable may stand only for one whole name: in CREATE, ALTER or DROP, \
             or as the table of an INSERT, UPDATE or DELETE. Pass values to sp_executesql as \
             parameters, or look the names up with mssql_query and send the statements."
        }
        Reason::TransactionInText => "Begin and end transactions outside the EXEC.",
        Reason::NestedTooDeeply => "Texts may run inside one another three deep. Flatten them.",
        Reason::NotOneSchemaChange => {
            "This tool takes CREATE, ALTER and DROP of tables, indexes, views, procedures, \
             functions, triggers, schemas, sequences, types, synonyms and statistics, and TRUNCATE \
             TABLE. The user must run anything else elsewhere."
        }
        Reason::NotAllowedInModule => {
            "A module's body may not hold system procedures other than sp_executesql, \
             sp_sequence_get_range and the application locks, nor grants, server commands, outside data sources, or DDL other \
             than for tables and indexes. A DBA must create this one by hand."
        }
        Reason::ParameterInDdl => "DDL takes no parameters. Write the value in place.",
        Reason::IndexWithoutTable => "Name an index as `index_name ON schema.table`.",
        Reason::DatabaseOrServerTrigger => "Only triggers on tables and views can be changed here.",
    };
    hint.to_owned()
}
