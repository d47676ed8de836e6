-- A table can have two, and the newer has its present columns.
SELECT TOP (1) source_object_id AS object_id, capture_instance
FROM cdc.change_tables
WHERE source_object_id {in_scope}
ORDER BY create_date DESC;
