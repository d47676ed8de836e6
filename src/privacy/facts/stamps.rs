//! What shows that the facts about a name have changed.

/// The message of the error for that.
pub const STALE: &str = "The schema changed while this call was being checked.";
/// Of a row of `sys.objects AS o`.
pub const STAMP: &str = "CONCAT(o.object_id, '/', o.schema_id, '/', CHECKSUM(o.name), '/', \
    CONVERT(varchar(30), o.modify_date, 126))";
/// Of a row of `sys.columns AS c`.
pub const SIGNATURE: &str = "CAST(CHECKSUM(c.name, c.column_id) AS bigint)";
