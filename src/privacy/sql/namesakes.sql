-- Every object that has one of the names, and which of them the server takes each name for.
SELECT n.position, n.id AS meant_id, o.object_id AS id, CAST(s.name AS nvarchar(128)) AS [schema],
       CAST(o.name AS nvarchar(128)) AS name, RTRIM(o.type) AS kind, o.is_ms_shipped, {stamp} AS stamp,
       DB_ID(n.name) AS database_id
FROM (VALUES {names}) AS n (position, name, id)
LEFT JOIN sys.objects AS o ON o.name = n.name
LEFT JOIN sys.schemas AS s ON s.schema_id = o.schema_id;
