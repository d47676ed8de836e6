//! A query for how a table's rows have changed, where the server keeps that.

use serde::Deserialize;

use super::column::ColumnTraits;
use super::query::{Query, query};
use super::row::impl_row;
use super::scope::Scope;
use super::source::Source;
use super::table::Table;
use super::table_rows::TemporalKind;
use crate::tsql::{literal, quote_if_needed};

const ROWS: usize = 100;

pub(super) const CAPTURE_INSTANCE: Query<Capture> =
    query!(catalog, "capture_instance", in_scope).needing_change_capture();

#[derive(Deserialize)]
pub(super) struct Capture {
    object_id: i32,
    capture_instance: String,
}

impl_row!(Capture, about object_id);

/// With a primary key, it is for one row, whose key is in the parameters.
pub async fn history_query(source: &impl Source, table: &Table) -> Option<String> {
    if let Some(query) = of_temporal(table) {
        return Some(query);
    }
    if !table.is_tracked_by_cdc {
        return None;
    }
    let found = CAPTURE_INSTANCE
        .rows(source, Scope::One(table.object.id))
        .await;
    // Not every login can read the list, and few people change the name that an instance is given.
    let instance = match found.ok().and_then(|mut rows| rows.pop()) {
        Some(capture) => capture.capture_instance,
        None => format!("{}_{}", table.object.schema, table.object.name),
    };
    Some(of_capture(&instance, &filter(table)))
}

fn of_temporal(table: &Table) -> Option<String> {
    if table.temporal.as_ref()?.kind != TemporalKind::SystemVersionedTemporalTable {
        return None;
    }
    let start = quote_if_needed(&table.generated_column(ColumnTraits::PERIOD_START)?.name);
    let end = quote_if_needed(&table.generated_column(ColumnTraits::PERIOD_END)?.name);
    // The period's columns are often hidden from *, and are in UTC.
    Some(format!(
        "SELECT TOP ({ROWS}) {start} AS from_utc, {end} AS until_utc, * FROM {} FOR SYSTEM_TIME ALL{} ORDER BY 1 DESC",
        table.object.full_name(),
        filter(table)
    ))
}

fn of_capture(instance: &str, filter: &str) -> String {
    format!(
        "SELECT TOP ({ROWS}) sys.fn_cdc_map_lsn_to_time(__$start_lsn) AS changed_at, \
         CHOOSE(__$operation, 'delete', 'insert', 'before update', 'after update') AS change, * \
         FROM cdc.{}(sys.fn_cdc_get_min_lsn({}), sys.fn_cdc_get_max_lsn(), N'all update old'){filter} \
         ORDER BY __$start_lsn DESC, __$seqval DESC, __$operation DESC",
        quote_if_needed(&format!("fn_cdc_get_all_changes_{instance}")),
        literal(instance)
    )
}

fn filter(table: &Table) -> String {
    let Some(key) = table.indexes.iter().find(|index| index.is_primary_key) else {
        return String::new();
    };
    let test = |(name, number)| format!("{} = @p{number}", quote_if_needed(name));
    let tests: Vec<String> = key.key_names().zip(1..).map(test).collect();
    format!(" WHERE {}", tests.join(" AND "))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_query_for_captured_changes_passes_the_guard() {
        let query = super::of_capture("dbo_Order's Lines", " WHERE id = @p1");
        assert!(query.contains("cdc.[fn_cdc_get_all_changes_dbo_Order's Lines](sys.fn_cdc_get_min_lsn(N'dbo_Order''s Lines')"));
        assert!(crate::guard::Read::check(&query, None).is_ok());
    }
}
