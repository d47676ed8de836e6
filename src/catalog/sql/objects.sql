-- Names are cast, here and for columns, because Babelfish would send them as varchar.
SELECT o.object_id AS id, CAST(s.name AS nvarchar(128)) AS [schema], CAST(o.name AS nvarchar(128)) AS name,
       RTRIM(o.type) AS kind, o.create_date AS created, o.modify_date AS modified
FROM sys.objects AS o
JOIN sys.schemas AS s ON s.schema_id = o.schema_id
WHERE {condition}
  AND o.type IN ('U', 'V', 'P', 'PC', 'FN', 'IF', 'TF', 'FS', 'FT', 'AF', 'TR', 'TA', 'SN', 'SO');
