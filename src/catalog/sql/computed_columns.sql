SELECT column_id, definition, is_persisted
FROM sys.computed_columns
WHERE object_id = @first;
