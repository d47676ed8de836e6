-- SQL Server 2014 and later. sys.tables does not list the tables behind types.
SELECT type_table_object_id AS object_id, is_memory_optimized
FROM sys.table_types
WHERE type_table_object_id {in_scope};
