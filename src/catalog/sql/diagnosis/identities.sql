SELECT SCHEMA_NAME(t.schema_id) AS [schema], t.name AS [table], c.name AS [column], TYPE_NAME(c.system_type_id) AS type_name,
       c.precision, CAST(c.last_value AS nvarchar(40)) AS last_value, CAST(c.increment_value AS nvarchar(40)) AS increment
FROM sys.identity_columns AS c
JOIN sys.tables AS t ON t.object_id = c.object_id
WHERE t.is_ms_shipped = 0 AND c.last_value IS NOT NULL;
