//! What a write rests on: counting, rolling back, binding rows, staging, capture and undo. It all runs on a temporary table.

use super::bench::{Bench, texts};
use super::runner::Runner;
use super::types::Sample;
use super::verdict::{Check, Flaw, require};
use crate::catalog::{Column, SqlType};
use crate::driver::{Condition, Param, ParamValue, Value};
use crate::error::Code;
use crate::guard::Reach;
use crate::halt::Halt;
use crate::quirks::Ability;
use crate::write::Tally;
use crate::write::procedure::RETURNED;
use crate::write::transaction::Scratch;

const ROWS: &str = Scratch::STAND_IN;
const TABLE: &str = Scratch::TABLE;
const ROW_LIMIT: u64 = 1_000;
/// With a column of each type, that is too many values for parameters, so an undo of them all is staged.
const UNDONE_ROWS: usize = 50;
const STAGED_ROWS: usize = 400;

pub(super) async fn check_all(runner: &mut Runner<'_>, samples: &[Sample]) {
    check(runner, "write/preview", &[], preview).await;
    check(runner, "write/row_cap", &[], row_cap).await;
    check(runner, "write/commit", &[], commit).await;
    check(runner, "write/error", &[], error).await;
    check(runner, "write/other_rows", &[], other_rows).await;
    check(runner, "write/last_identity", &[], last_identity).await;
    check(runner, "migration/nested_text", &[], nested_text).await;
    check(runner, "migration/one_name", &[], one_name).await;
    check(runner, "migration/own_rollback", &[], partial_rollback).await;
    for (name, length) in [
        ("staging/short_text", 2_000),
        ("staging/long_text", 30_000),
        ("staging/by_parameters", 70_000),
    ] {
        check(runner, name, &[], async |scratch| {
            staging(scratch, length).await
        })
        .await;
    }

    let bench = runner.bench;
    // A sql_variant's own type does not come back with its value, so such a table is never undone.
    let is_undoable = |sample: &&Sample| sample.sql_type.base() != "sql_variant";
    let samples: Vec<&Sample> = samples.iter().filter(is_undoable).collect();
    let emptied: String = (0..samples.len())
        .map(|at| format!(", c{at} = NULL"))
        .collect();
    for (name, statement) in [
        ("undo/insert", format!("INSERT INTO {ROWS} (n) VALUES (0)")),
        (
            "undo/update",
            format!("UPDATE {ROWS} SET n = 0{emptied} WHERE n < 3"),
        ),
        ("undo/delete", format!("DELETE FROM {ROWS} WHERE n > 0")),
    ] {
        let work =
            async |scratch: &mut Scratch<'_>| undo(bench, scratch, &samples, &statement).await;
        check(runner, name, &samples, work).await;
    }
    let work = async |scratch: &mut Scratch<'_>| unchanged(scratch, &samples).await;
    check(runner, "write/unchanged", &samples, work).await;
    check(runner, "procedure/trial_run", &[], trial_run).await;
    check(runner, "procedure/own_rollback", &[], own_rollback).await;
    check(runner, "procedure/own_commit", &[], own_commit).await;
}

/// Runs `work` on a new table. It has an identity, the number `n`, and the columns `c0`, `c1` and so on for the samples.
async fn check(
    runner: &mut Runner<'_>,
    name: &str,
    samples: &[&Sample],
    work: impl AsyncFnOnce(&mut Scratch<'_>) -> Check,
) {
    let bench = runner.bench;
    let on_new_table = async {
        let mut scratch = table(bench, samples).await?;
        work(&mut scratch).await?;
        scratch.socket.reset().await;
        if scratch.socket.condition() != Condition::Clean {
            return Ok(());
        }
        for (kind, name) in [
            ("TABLE", TABLE),
            ("TABLE", "#given1"),
            ("PROCEDURE", Scratch::PROCEDURE),
        ] {
            let drop = format!("IF OBJECT_ID('tempdb..{name}') IS NOT NULL DROP {kind} {name}");
            scratch.socket.run_unguarded(&drop).await?;
        }
        bench.keep(scratch.socket);
        Ok(())
    };
    runner.check(name, on_new_table).await;
}

async fn preview(scratch: &mut Scratch<'_>) -> Check {
    add_rows(scratch, 3).await?;
    // The second statement finds the first one's count, whatever was added between them.
    let sql = format!(
        "UPDATE {ROWS} SET n = 9 WHERE n < 3; IF @@ROWCOUNT = 2 DELETE FROM {ROWS} WHERE n = 3"
    );
    let tally = scratch.preview(&sql, &[], ROW_LIMIT).await?;
    require(tally.rows == Some(3), "The rows were counted wrongly.")?;
    require_total(scratch, 6, "A preview was not rolled back.").await
}

/// The rows of a text that an `EXEC` runs are counted, and the statement after it finds their count.
async fn nested_text(scratch: &mut Scratch<'_>) -> Check {
    add_rows(scratch, 3).await?;
    scratch.reach = Reach::Schema;
    let sql = format!(
        "EXEC('UPDATE {ROWS} SET n = 9 WHERE n < 3'); IF @@ROWCOUNT = 2 \
         EXEC sp_executesql N'DELETE FROM {ROWS} WHERE n = @n', N'@n int', 3"
    );
    let tally = scratch.preview(&sql, &[], ROW_LIMIT).await?;
    require(tally.rows == Some(3), "The rows were counted wrongly.")?;
    scratch.commit(&sql, &[], &tally).await?;
    require_total(scratch, 18, "The texts did not change their rows.").await
}

/// None of these tables exists, so a name that passes the check fails in another way.
async fn one_name(scratch: &mut Scratch<'_>) -> Check {
    scratch.reach = Reach::Schema;
    for (value, is_one) in [
        ("none", true),
        ("[no; ne]", true),
        ("no; ne", false),
        ("[no]; [ne]", false),
    ] {
        let sql =
            format!("DECLARE @t sysname = N'{value}'; EXEC('DELETE FROM mcp_selftest.' + @t)");
        let halt = scratch
            .preview(&sql, &[], ROW_LIMIT)
            .await
            .err()
            .and_then(|it| it.halt);
        require(
            (halt != Some(Halt::NotOneName)) == is_one,
            "A variable's name was misjudged.",
        )?;
    }
    Ok(())
}

async fn partial_rollback(scratch: &mut Scratch<'_>) -> Check {
    add_rows(scratch, 3).await?;
    scratch.reach = Reach::Schema;
    let sql = format!(
        "DELETE FROM {ROWS} WHERE n = 1; BEGIN TRAN; DELETE FROM {ROWS} WHERE n = 2; \
         IF @@TRANCOUNT = 1 ROLLBACK ELSE COMMIT"
    );
    apply(scratch, &sql, &[]).await?;
    require_total(
        scratch,
        5,
        "A ROLLBACK did not take back just its own part.",
    )
    .await
}

async fn row_cap(scratch: &mut Scratch<'_>) -> Check {
    add_rows(scratch, 5).await?;
    let sql = format!("DELETE FROM {ROWS} WHERE n > 0");
    scratch.preview(&sql, &[], 5).await?;
    require(
        scratch.preview(&sql, &[], 4).await.is_err(),
        "A write over its row cap was not refused.",
    )?;
    require_total(scratch, 15, "A write over its cap was not rolled back.").await
}

async fn commit(scratch: &mut Scratch<'_>) -> Check {
    add_rows(scratch, 3).await?;
    apply(scratch, &format!("DELETE FROM {ROWS} WHERE n = 2"), &[]).await?;
    require_total(scratch, 4, "A commit did not last.").await
}

async fn error(scratch: &mut Scratch<'_>) -> Check {
    add_rows(scratch, 3).await?;
    let sql = format!("DELETE FROM {ROWS} WHERE n = 1; SELECT 1 / 0");
    let outcome = scratch.commit(&sql, &[], &Tally::default()).await;
    let is_plain = outcome.is_err_and(|error| error.code == Code::SqlError);
    require(is_plain, "An error was not reported as a plain failure.")?;
    require_total(scratch, 6, "A write that failed was not rolled back.").await
}

async fn other_rows(scratch: &mut Scratch<'_>) -> Check {
    add_rows(scratch, 2).await?;
    let sql = format!("DELETE FROM {ROWS} WHERE n = 1");
    let tally = scratch.preview(&sql, &[], ROW_LIMIT).await?;
    scratch
        .socket
        .run_unguarded(&format!("UPDATE {TABLE} SET n = 3 - n"))
        .await?;
    let outcome = scratch.commit(&sql, &[], &tally).await;
    let is_refused = outcome.is_err_and(|error| error.code == Code::PreviewTokenInvalid);
    require(is_refused, "A commit changed another row than its preview.")?;
    require_total(scratch, 3, "A commit that was refused was not rolled back.").await
}

async fn last_identity(scratch: &mut Scratch<'_>) -> Check {
    add_rows(scratch, 1).await?;
    apply(scratch, &format!("INSERT INTO {ROWS} (n) VALUES (2)"), &[]).await?;
    let found = texts(&scratch.socket.run_unguarded("SELECT @@IDENTITY").await?);
    require(
        found == [""],
        "A write's @@IDENTITY was left for the next call.",
    )
}

/// Supplies a column of each kind. One row has text and bytes of this length, and one has only NULLs.
async fn staging(scratch: &mut Scratch<'_>, length: usize) -> Check {
    let columns = ["bit", "bigint", "float", "nvarchar(max)", "varbinary(max)"]
        .map(|it| column("", declared(it)));
    let row = |length| {
        vec![
            ParamValue::Bit(true),
            ParamValue::Integer(2),
            ParamValue::Float(0.5),
            ParamValue::Text("x".repeat(length)),
            ParamValue::Bytes(vec![7; length]),
        ]
    };
    let mut rows = vec![row(0); STAGED_ROWS - 1];
    rows.extend([row(length), vec![ParamValue::Null; columns.len()]]);
    let totals = "COUNT(mcp_c1), SUM(mcp_c2), CAST(SUM(mcp_c3) AS int), SUM(LEN(mcp_c4)), SUM(DATALENGTH(mcp_c5))";
    let output = scratch.supply(&columns.each_ref(), rows, totals).await?;
    if let Some(refusal) = scratch.socket.fallbacks().bulk_load {
        return Err(refusal.clone().into());
    }
    let expected = [
        STAGED_ROWS,
        2 * STAGED_ROWS,
        STAGED_ROWS / 2,
        length,
        length,
    ];
    require(
        texts(&output) == expected.map(|it| it.to_string()),
        "The rows did not arrive whole.",
    )
}

async fn undo(
    bench: &Bench,
    scratch: &mut Scratch<'_>,
    samples: &[&Sample],
    statement: &str,
) -> Check {
    add_samples(scratch, samples).await?;
    let before = contents(bench, scratch).await?;
    apply(scratch, statement, &[]).await?;
    require(
        contents(bench, scratch).await? != before,
        "The write changed nothing.",
    )?;
    scratch.undo().await?;
    require(
        contents(bench, scratch).await? == before,
        "The undo did not restore the rows.",
    )
}

/// An upsert leaves a row alone if it has the given values already, so it must never take two values for the same.
async fn unchanged(scratch: &mut Scratch<'_>, samples: &[&Sample]) -> Check {
    let params = add_samples(scratch, samples).await?;
    let (mut by_own_values, mut by_nulls) = (Vec::new(), Vec::new());
    for (at, sample) in samples.iter().enumerate() {
        let name = format!("c{at}");
        by_own_values.extend(scratch.would_change(&name, &sample.cast(&name)));
        by_nulls.extend(scratch.would_change(&name, "NULL"));
    }
    let by_texts =
        ["N'A'", "N'a '"].map(|text| column("t", declared("nvarchar(9)")).same_bytes(text));
    let cases = [
        (by_own_values.join(" OR "), 0),
        (by_nulls.join(" AND "), UNDONE_ROWS),
        (
            format!(
                "EXISTS (SELECT 1 FROM (SELECT N'a' AS t) AS texts WHERE {})",
                by_texts.join(" OR ")
            ),
            0,
        ),
    ];
    for (condition, rows) in cases {
        let sql = format!("UPDATE {ROWS} SET n = 0 WHERE {condition}");
        let tally = scratch.preview(&sql, &params, ROW_LIMIT).await?;
        require(
            tally.rows == Some(rows as u64),
            "Changed values were not told from unchanged ones.",
        )?;
    }
    Ok(())
}

/// Adds rows that each have every sample's value. Gives those values, as `@c0`, `@c1` and so on.
async fn add_samples(scratch: &mut Scratch<'_>, samples: &[&Sample]) -> Result<Vec<Param>, Flaw> {
    let (mut names, mut values, mut params) = ("n".to_owned(), "n".to_owned(), Vec::new());
    for (at, sample) in samples.iter().enumerate() {
        let name = format!("c{at}");
        names += &format!(", {name}");
        values += &format!(", {}", sample.cast(&name));
        params.push(sample.param(&name)?);
    }
    let fill = format!(
        "INSERT INTO {ROWS} ({names}) SELECT {values} FROM {}",
        numbers(UNDONE_ROWS)
    );
    apply(scratch, &fill, &params).await?;
    Ok(params)
}

async fn trial_run(scratch: &mut Scratch<'_>) -> Check {
    add_procedure(scratch, &format!("DELETE FROM {TABLE}; RETURN 7")).await?;
    let count = format!("SELECT COUNT(*) FROM {TABLE}");
    let written = scratch.execute(false, Some(&count)).await?;
    let seen = written.later.as_ref().and_then(|later| later.sets.first());
    let saw_no_rows = seen.is_some_and(|set| set.rows == [[Value::Integer(0)]]);
    require(saw_no_rows, "A query after the call did not see its work.")?;
    let returned = written
        .report(RETURNED)
        .is_some_and(|set| set.rows == [[Value::Integer(7)]]);
    require(returned, "The return value did not arrive.")?;
    require_total(scratch, 1, "A trial run was not rolled back.").await
}

async fn own_rollback(scratch: &mut Scratch<'_>) -> Check {
    let body =
        format!("DELETE FROM {TABLE}; PRINT 'the cause'; ROLLBACK; RAISERROR('It failed.', 16, 1)");
    add_procedure(scratch, &body).await?;
    let error = scratch.execute(true, None).await.err();
    let is_told = error
        .is_some_and(|error| error.code == Code::SqlError && error.message.contains("the cause"));
    require(is_told, "A procedure's own ROLLBACK was not recognised.")
}

async fn own_commit(scratch: &mut Scratch<'_>) -> Check {
    let body = format!("DELETE FROM {TABLE}; COMMIT; COMMIT; RAISERROR('It failed.', 16, 1)");
    add_procedure(scratch, &body).await?;
    let error = scratch.execute(true, None).await.err();
    let is_told = error.is_some_and(|error| error.code == Code::OutcomeUnknown);
    require(is_told, "A procedure's own COMMIT was not recognised.")
}

async fn table<'a>(bench: &'a Bench, samples: &[&Sample]) -> Result<Scratch<'a>, Flaw> {
    let mut columns = vec![column("id", declared("int")), column("n", declared("int"))];
    columns[0].is_identity = true;
    let mut definition = "id int IDENTITY PRIMARY KEY, n int NULL".to_owned();
    for (at, Sample { sql_type, .. }) in samples.iter().enumerate() {
        definition += &format!(", c{at} {} NULL", sql_type.declaration());
        columns.push(column(&format!("c{at}"), sql_type.clone()));
    }
    for (column, id) in columns.iter_mut().zip(1..) {
        column.id = id;
    }
    let mut socket = bench.socket().await?;
    socket
        .run_unguarded(&format!("CREATE TABLE {TABLE} ({definition})"))
        .await?;
    Ok(Scratch::new(&bench.call, socket, columns).await?)
}

/// With `n` from 1 to `count`.
async fn add_rows(scratch: &mut Scratch<'_>, count: usize) -> Check {
    let fill = format!("INSERT INTO {TABLE} (n) SELECT n FROM {}", numbers(count));
    scratch.socket.run_unguarded(&fill).await?;
    Ok(())
}

/// Also adds a row, for the procedure to delete.
async fn add_procedure(scratch: &mut Scratch<'_>, body: &str) -> Check {
    if scratch
        .socket
        .server
        .engine
        .lacks(Ability::MakeTemporaryProcedures)
    {
        return Err(Flaw::LacksFeature(
            "This server lacks temporary procedures.".to_owned(),
        ));
    }
    let definition = format!("CREATE PROCEDURE {} AS {body}", Scratch::PROCEDURE);
    scratch.socket.run_unguarded(&definition).await?;
    add_rows(scratch, 1).await
}

async fn apply(scratch: &mut Scratch<'_>, sql: &str, params: &[Param]) -> Check {
    let tally = scratch.preview(sql, params, ROW_LIMIT).await?;
    Ok(scratch.commit(sql, params, &tally).await?)
}

/// That the column `n` adds up to this.
async fn require_total(scratch: &mut Scratch<'_>, expected: u64, otherwise: &str) -> Check {
    let sum = format!("SELECT SUM(n) FROM {TABLE}");
    let found = texts(&scratch.socket.run_unguarded(&sum).await?).concat();
    require(
        found == expected.to_string(),
        &format!("{otherwise} The rows add up to {found}, not {expected}."),
    )
}

async fn contents(bench: &Bench, scratch: &mut Scratch<'_>) -> Result<Vec<Vec<Value>>, Flaw> {
    let all = format!("SELECT * FROM {TABLE} ORDER BY id");
    Ok(bench
        .read(&mut scratch.socket, &all)
        .await?
        .into_first()
        .rows)
}

fn numbers(count: usize) -> String {
    let tuples: Vec<String> = (1..=count).map(|number| format!("({number})")).collect();
    format!("(VALUES {}) AS numbers (n)", tuples.join(", "))
}

fn declared(sql_type: &str) -> SqlType {
    SqlType::of_declaration(sql_type).expect("it is a type")
}

fn column(name: &str, sql_type: SqlType) -> Column {
    Column::new(0, name, sql_type)
}
