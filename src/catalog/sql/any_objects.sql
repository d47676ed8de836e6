-- Unlike objects.sql, this has the kinds that cannot be described, which a script must say that it leaves out.
-- Constraints and the tables behind types are read elsewhere.
SELECT o.object_id AS id, CAST(s.name AS nvarchar(128)) AS [schema], CAST(o.name AS nvarchar(128)) AS name,
       RTRIM(o.type) AS kind, o.type_desc AS kind_name, o.parent_object_id AS parent_id
FROM sys.objects AS o
JOIN sys.schemas AS s ON s.schema_id = o.schema_id
WHERE o.is_ms_shipped = 0 AND o.object_id {in_scope}
  AND o.type NOT IN ('PK', 'UQ', 'F', 'C', 'TT', 'IT') AND NOT (o.type = 'D' AND o.parent_object_id <> 0);
