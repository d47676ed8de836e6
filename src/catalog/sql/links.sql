-- For the schema index, which reads every key and already holds the names. foreign_keys.sql sends three times as much.
SELECT k.object_id AS id, k.name, kc.parent_object_id AS from_id, kc.parent_column_id AS from_column,
       kc.referenced_object_id AS to_id, kc.referenced_column_id AS to_column
FROM sys.foreign_keys AS k
JOIN sys.foreign_key_columns AS kc ON kc.constraint_object_id = k.object_id
ORDER BY k.object_id, kc.constraint_column_id;
