-- One row for each column of each key that leaves or reaches the objects in range.
SELECT k.object_id AS id, k.name, k.parent_object_id AS from_id, fs.name AS from_schema, f.name AS from_table,
       fc.name AS from_column, k.referenced_object_id AS to_id, ts.name AS to_schema, t.name AS to_table,
       tc.name AS to_column, k.delete_referential_action_desc AS on_delete,
       k.update_referential_action_desc AS on_update, k.is_disabled, k.is_not_trusted
FROM sys.foreign_keys AS k
JOIN sys.foreign_key_columns AS kc ON kc.constraint_object_id = k.object_id
JOIN sys.tables AS f ON f.object_id = k.parent_object_id
JOIN sys.schemas AS fs ON fs.schema_id = f.schema_id
JOIN sys.columns AS fc ON fc.object_id = kc.parent_object_id AND fc.column_id = kc.parent_column_id
JOIN sys.tables AS t ON t.object_id = k.referenced_object_id
JOIN sys.schemas AS ts ON ts.schema_id = t.schema_id
JOIN sys.columns AS tc ON tc.object_id = kc.referenced_object_id AND tc.column_id = kc.referenced_column_id
WHERE k.parent_object_id BETWEEN @first AND @last OR k.referenced_object_id BETWEEN @first AND @last
ORDER BY k.object_id, kc.constraint_column_id;
