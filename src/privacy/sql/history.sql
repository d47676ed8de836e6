-- SQL Server 2016 and later. A ledger table's history is linked in the same way.
SELECT t.object_id, t.temporal_type AS kind, OBJECT_SCHEMA_NAME(t.history_table_id) AS history_schema,
       OBJECT_NAME(t.history_table_id) AS history_name, SCHEMA_NAME(p.schema_id) AS source_schema, p.name AS source_name
FROM sys.tables AS t
LEFT JOIN sys.tables AS p ON p.history_table_id = t.object_id
WHERE t.object_id {in_scope};
