SELECT history_table_id AS history_id, object_id AS table_id
FROM sys.tables
WHERE history_table_id IS NOT NULL;
