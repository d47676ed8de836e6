SELECT object_id, 1 AS kind, OBJECT_SCHEMA_NAME(source_object_id) AS source_schema, OBJECT_NAME(source_object_id) AS source_name
FROM cdc.change_tables
WHERE object_id {in_scope};
