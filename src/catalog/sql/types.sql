SELECT t.user_type_id, t.system_type_id, CAST(s.name AS nvarchar(128)) AS type_schema, CAST(t.name AS nvarchar(128)) AS type_name,
       t.max_length, t.precision, t.scale, t.collation_name AS [collation], t.is_nullable, t.is_user_defined,
       t.is_assembly_type, tt.type_table_object_id AS table_id
FROM sys.types AS t
LEFT JOIN sys.schemas AS s ON s.schema_id = t.schema_id
LEFT JOIN sys.table_types AS tt ON tt.user_type_id = t.user_type_id;
