-- One row for each column of each key that leaves or reaches the objects. A table that the login cannot see has no names.
SELECT k.object_id AS id, k.name, k.is_system_named, k.is_disabled, k.is_not_trusted, k.is_not_for_replication,
       k.delete_referential_action AS on_delete, k.update_referential_action AS on_update,
       k.parent_object_id AS from_id, CAST(fs.name AS nvarchar(128)) AS from_schema, CAST(f.name AS nvarchar(128)) AS from_table,
       kc.parent_column_id AS from_column_id, CAST(fc.name AS nvarchar(128)) AS from_column,
       k.referenced_object_id AS to_id, CAST(ts.name AS nvarchar(128)) AS to_schema, CAST(t.name AS nvarchar(128)) AS to_table,
       kc.referenced_column_id AS to_column_id, CAST(tc.name AS nvarchar(128)) AS to_column
FROM sys.foreign_keys AS k
JOIN sys.foreign_key_columns AS kc ON kc.constraint_object_id = k.object_id
LEFT JOIN sys.tables AS f ON f.object_id = k.parent_object_id
LEFT JOIN sys.schemas AS fs ON fs.schema_id = f.schema_id
LEFT JOIN sys.columns AS fc ON fc.object_id = kc.parent_object_id AND fc.column_id = kc.parent_column_id
LEFT JOIN sys.tables AS t ON t.object_id = k.referenced_object_id
LEFT JOIN sys.schemas AS ts ON ts.schema_id = t.schema_id
LEFT JOIN sys.columns AS tc ON tc.object_id = kc.referenced_object_id AND tc.column_id = kc.referenced_column_id
WHERE k.parent_object_id {in_scope} OR k.referenced_object_id {in_scope}
ORDER BY k.object_id, kc.constraint_column_id;
