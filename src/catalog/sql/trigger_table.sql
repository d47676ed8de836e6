SELECT OBJECT_SCHEMA_NAME(parent_id) AS [schema], OBJECT_NAME(parent_id) AS name
FROM sys.triggers
WHERE object_id {in_scope} AND parent_class = 1;
