//! `mssql_execute_write`

use crate::call::arguments::{Kind, arguments};
use crate::call::{Call, Needs, Params, Reply, Tool, check, mend};
use crate::config::Access;
use crate::db::Database;
use crate::error::Result;
use crate::guard::Reach;
use crate::write::transaction::Transaction;
use crate::write::{self, Consent, Preview, Write};

const DESCRIPTION: &str = "Run INSERT, UPDATE, DELETE and MERGE, alone or in a script with variables \
    and IF, as one transaction. The first call previews it by running it and rolling back, which \
    fires triggers and uses up identity values. Repeat the call with its `preview_token` to commit.";

arguments! {
    statement: String = Kind::LongText,
    /// Values for @p1, @p2, … or for each ?
    params: Params = Kind::Params,
    /// Only preview, even with a token
    dry_run: bool = Kind::Flag,
    /// From the preview of exactly this call. Commits it
    preview_token: Option<String> = Kind::Text,
    /// Stands in for the token only where previews are turned off
    confirmed: bool = Kind::Flag,
}

pub fn tool() -> Tool {
    Tool::new("mssql_execute_write", DESCRIPTION, run)
        .needing(Needs::Access(Access::Dml))
        .audited_by(&["statement"])
        .with_long_work()
        .running_callers_sql()
}

async fn run(call: Call, mut arguments: Arguments) -> Result<Reply> {
    let consent = Consent::Token {
        token: arguments.preview_token.take(),
        dry_run: arguments.dry_run,
        confirmed: arguments.confirmed,
    };
    let mut tables = Vec::new();
    let prepare = async {
        let transaction = check(call.database()?, &arguments).await?;
        tables = transaction.script.tables().to_vec();
        Ok(Write {
            transaction,
            preview: Preview::Rehearsal,
        })
    };
    match write::run(&call, Access::Dml, consent, prepare).await {
        Err(error) => {
            Err(mend::sql_error(call.database().ok(), error, &arguments.statement, &tables).await)
        }
        reply => reply,
    }
}

async fn check(database: &Database, arguments: &Arguments) -> Result<Transaction> {
    let script = check::script(database, &arguments.statement, Reach::Rows).await?;
    let params = arguments.params.typed(script.placeholders())?;
    Transaction::load(database, script, params).await
}
