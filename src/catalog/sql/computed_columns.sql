SELECT object_id, column_id, {definition}, is_persisted
FROM sys.computed_columns
WHERE object_id {in_scope};
