//! Each type on its way in and out, and under each mask.

use futures_util::FutureExt;
use futures_util::future::join_all;

use super::bench::{Bench, texts};
use super::runner::Runner;
use super::types::{self, Sample};
use super::verdict::{Check, Flaw, require};
use crate::catalog::Source;
use crate::config::Mask;
use crate::db::sources::unfiltered;
use crate::db::user_rows;
use crate::driver::{Limits, Param, ReadRequest, Value};
use crate::privacy::Masking;

/// What the driver cannot read by itself, or a login might read otherwise: a name, an expression and its value.
const EXPRESSIONS: [(&str, &str, &str); 3] = [
    (
        "large_money",
        "CAST(922337203685477.5807 AS money)",
        "922337203685477.5807",
    ),
    (
        "code_page_437",
        "CAST(N'é' COLLATE SQL_Latin1_General_CP437_CI_AS AS varchar(1))",
        "é",
    ),
    (
        "year_first_date",
        "MONTH(CAST('2024-02-01' AS datetime))",
        "2",
    ),
];
const IN_UTF_8: &str = "CAST(N'中' COLLATE Latin1_General_100_CI_AS_SC_UTF8 AS varchar(3))";

/// Gives the samples of the types that this server has.
pub(super) async fn check_all(runner: &mut Runner<'_>) -> Vec<Sample> {
    let bench = runner.bench;
    let mut sound = Vec::new();
    for sample in types::all() {
        let name = format!("type/{}", sample.sql_type.declaration());
        if runner.check(&name, in_and_out(bench, &sample)).await {
            sound.push(sample);
        }
    }
    for (name, expression, value) in EXPRESSIONS {
        runner
            .check(
                &format!("value/{name}"),
                gives(bench, expression, &[], value),
            )
            .await;
    }
    runner.check("value/utf_8", utf_8(bench)).await;
    runner.check("value/long", long_value(bench)).await;
    let is_lacked = |sample: &&Sample| {
        let check = format!("mask/{}", sample.sql_type.base());
        bench.server.engine.excuse_for(&check, None).is_some()
    };
    let maskable: Vec<&Sample> = sound.iter().filter(|sample| !is_lacked(sample)).collect();
    for mask in [
        Mask::Token,
        Mask::Null,
        Mask::Last4,
        Mask::Domain,
        Mask::Year,
    ] {
        let name = format!("mask/{mask:?}").to_lowercase();
        runner
            .check(&name, masks_each(bench, mask, &maskable))
            .await;
    }
    sound
}

async fn in_and_out(bench: &Bench, sample: &Sample) -> Check {
    if sample.sql_type.base() == "json" && !bench.server.is_at_least(17, 0) {
        return Err(Flaw::LacksFeature("It needs SQL Server 2025.".to_owned()));
    }
    gives(
        bench,
        &sample.cast("v"),
        &[sample.param("v")?],
        sample.shown,
    )
    .await
}

async fn gives(bench: &Bench, expression: &str, params: &[Param], expected: &str) -> Check {
    let sql = format!("SELECT {expression} AS v");
    let output = user_rows(&bench.database).fetch(&sql, params).await?;
    require(
        !output.remarks.has_inexact_values,
        "It could not be read exactly.",
    )?;
    let found = texts(&output).concat();
    require(
        found.eq_ignore_ascii_case(expected),
        &format!("{expected} came back as {found}."),
    )
}

async fn utf_8(bench: &Bench) -> Check {
    if !bench.server.is_at_least(15, 0) {
        return Err(Flaw::LacksFeature("It needs SQL Server 2019.".to_owned()));
    }
    gives(bench, IN_UTF_8, &[], "中").await
}

/// It is marked as cut where there is a limit, and whole where there is none.
async fn long_value(bench: &Bench) -> Check {
    const CHARACTERS: usize = 100_000;
    let sql = format!("SELECT REPLICATE(CAST(N'x' AS nvarchar(max)), {CHARACTERS})");
    let whole = unfiltered(&bench.database).fetch(&sql, &[]).await?;
    require(
        texts(&whole).concat().len() == CHARACTERS,
        "A long value was cut in silence.",
    )?;
    let limited = |limits| Limits {
        max_value_bytes: Some(100),
        ..limits
    };
    let mut socket = bench.socket().await?;
    let cut = bench.send(&mut socket, &sql, |part, limits| {
        ReadRequest::rows(part, &[], limited(limits))
    });
    require(
        cut.await?.remarks.has_cut_values,
        "A long value was not marked as cut.",
    )
}

async fn masks_each(bench: &Bench, mask: Mask, samples: &[&Sample]) -> Check {
    require(!samples.is_empty(), "No type could be read.")?;
    let all = join_all(samples.iter().map(|sample| masks(bench, mask, sample)));
    let outcomes = bench.database.together(all.map(Ok).boxed()).await?;
    let mut failures = Vec::new();
    for (sample, outcome) in samples.iter().zip(outcomes) {
        let name = sample.sql_type.declaration();
        match outcome {
            Ok(()) => {}
            Err(Flaw::Error(error)) => match error.number {
                Some(number) => failures.push(format!("{name} (error {number})")),
                None => return Err(error.into()),
            },
            Err(_) => failures.push(name),
        }
    }
    require(
        failures.is_empty(),
        &format!("It is wrong for {}.", failures.join(", ")),
    )
}

async fn masks(bench: &Bench, mask: Mask, sample: &Sample) -> Check {
    let mut masking = Masking::of(mask, &sample.sql_type, None, "t.v");
    let sql = format!(
        "{}SELECT {} FROM (SELECT {} AS v) AS t",
        masking.declarations,
        masking.expression,
        sample.cast("v")
    );
    masking.params.push(sample.param("v")?);
    let output = unfiltered(&bench.database)
        .fetch(&sql, &masking.params)
        .await?;
    let text = texts(&output).concat();
    let is_masked = match masking.mask {
        Mask::Token => text.starts_with("tok_"),
        Mask::Null => output.into_first().rows == [[Value::Null]],
        Mask::Last4 | Mask::Domain => text.starts_with("***") && !text.contains(sample.shown),
        Mask::Year => text.starts_with("2024-01-01"),
    };
    require(is_masked, "")
}
