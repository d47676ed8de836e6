//! Execution plans, and each of our own queries on the system views.

use super::bench::{Bench, texts};
use super::runner::Runner;
use super::verdict::{Check, Flaw, require};
use crate::catalog::definitions::Definitions;
use crate::catalog::table::Table;
use crate::catalog::{self, Grant, Kind, OwnQuery, Scope, Shape, Source, Writable, all_objects};
use crate::db::sources::unfiltered;
use crate::driver::{Condition, Limits, Meaning, Param, ReadRequest, Server, Socket};
use crate::guard::Part;
use crate::plan::Summary;
use crate::{diagnosis, privacy};

const PLANNED: &str = "SELECT name FROM sys.schemas WHERE schema_id = 1";

/// Each query that this server could be sent, with the group that it is listed under.
pub fn all(server: &Server) -> Vec<(String, OwnQuery)> {
    let groups = [
        ("catalog/", catalog::own_queries(server)),
        ("privacy/", privacy::own_queries(server)),
        ("diagnosis/", diagnosis::own_queries(server)),
    ];
    let mut all = Vec::new();
    for (group, queries) in groups {
        all.extend(
            queries
                .into_iter()
                .map(|query| (format!("{group}{}", query.name), query)),
        );
    }
    all
}

pub(super) async fn check_all(runner: &mut Runner<'_>) {
    let bench = runner.bench;
    runner
        .check("plan/estimated", plan(bench, ReadRequest::estimated_plan))
        .await;
    runner
        .check("plan/actual", plan(bench, ReadRequest::actual_plan))
        .await;
    runner.check("catalog/one_table", one_table(bench)).await;
    for (name, query) in all(&bench.server) {
        runner.check(&name, own_query(bench, &query)).await;
    }
}

async fn plan(bench: &Bench, request: fn(&Part, &[Param], Limits) -> ReadRequest) -> Check {
    let mut socket = bench.socket().await?;
    let sent = bench.send(&mut socket, PLANNED, |part, limits| {
        request(part, &[], limits)
    });
    let plans = match sent.await {
        Err(Flaw::Error(error)) if error.meaning() == Some(Meaning::DatabasePermissionDenied) => {
            return Err(Flaw::LacksGrant(Some(
                Grant::Showplan.statement(&bench.server),
            )));
        }
        outcome => outcome?.remarks.plans,
    };
    let mut summary = Summary::default();
    let is_read = summary.read(&plans.concat()).is_ok() && !summary.statements.is_empty();
    require(is_read, "No plan came that could be read.")?;
    socket.reset().await;
    require(
        socket.condition() == Condition::Clean,
        "The session was not restored.",
    )
}

/// The other queries choose no object, so this shows that real rows of the catalog can be read.
async fn one_table(bench: &Bench) -> Check {
    let source = unfiltered(&bench.database);
    let mut objects = all_objects(&source).await?.into_iter();
    let Some(object) = objects.find(|object| object.kind == Kind::Table) else {
        return Err(Flaw::LacksFeature("The login sees no table.".to_owned()));
    };
    let writable = Writable::load(&source, &[object.full_name()])
        .await?
        .pop()
        .flatten();
    Definitions::load(&source, Scope::One(object.id)).await?;
    let shapes = Shape::load(&source, &[object.full_name()]).await?;
    let table = Table::load(&source, object).await?;
    require(
        writable.is_some() && shapes[0].is_some() && !table.columns.is_empty(),
        "The catalog did not describe a table.",
    )
}

async fn own_query(bench: &Bench, query: &OwnQuery) -> Check {
    let sql = query
        .sql
        .as_ref()
        .map_err(|why| Flaw::LacksFeature((*why).to_owned()))?;
    if let Some(grant) = bench.grants.first_lacking(query.grants, &bench.server) {
        return Err(Flaw::LacksGrant(Some(grant.statement(&bench.server))));
    }
    let source = unfiltered(&bench.database);
    if query.needs_change_capture {
        let found = source
            .fetch("SELECT OBJECT_ID('cdc.change_tables')", &[])
            .await?;
        if texts(&found) == [""] {
            return Err(Flaw::LacksFeature(
                "The login sees no change data capture.".to_owned(),
            ));
        }
    }
    if query.is_costly {
        let mut socket = bench.socket().await?;
        compile(&mut socket, sql, &query.params).await?;
        bench.keep(socket);
        Ok(())
    } else {
        source.fetch(sql, &query.params).await?;
        Ok(())
    }
}

async fn compile(socket: &mut Socket, sql: &str, params: &[Param]) -> Check {
    // An engine might take the option, and then run the text.
    let trial = socket.compile("SELECT 1", &[]).await;
    if !trial.is_ok_and(|output| output.sets.len() == 1 && texts(&output).is_empty()) {
        let reason =
            "It is too costly to run, and this server cannot compile it without running it.";
        return Err(Flaw::LacksFeature(reason.to_owned()));
    }
    let described = socket.compile(sql, params).await?;
    require(!described.sets.is_empty(), "Its result was not described.")
}
