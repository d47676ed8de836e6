-- Outer joins: sys.types hides an alias type from a login that has no permission on it.
SELECT c.object_id, c.column_id AS id, CAST(c.name AS nvarchar(128)) AS name, c.user_type_id, t.name AS type_name,
       b.name AS base_type, c.max_length, c.precision, c.scale, c.collation_name AS [collation], c.is_nullable,
       c.is_identity, c.is_computed{more}
FROM sys.columns AS c
LEFT JOIN sys.types AS t ON t.user_type_id = c.user_type_id
LEFT JOIN sys.types AS b ON b.user_type_id = c.system_type_id AND c.system_type_id <> c.user_type_id
WHERE c.object_id {in_scope}
ORDER BY c.object_id, c.column_id;
