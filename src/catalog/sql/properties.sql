SELECT major_id AS object_id, minor_id AS column_id, class, CAST(name AS nvarchar(128)) AS name, value
FROM sys.extended_properties
WHERE major_id {in_scope};
