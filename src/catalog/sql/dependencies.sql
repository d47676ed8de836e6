-- Both ways. referenced_id is NULL for another database, a missing object, or a name bound only at run time.
SELECT DISTINCT referencing_id AS from_id, referenced_id AS to_id, referenced_server_name AS to_server,
       referenced_database_name AS to_database, referenced_schema_name AS to_schema, referenced_entity_name AS to_name,
       OBJECT_SCHEMA_NAME(referencing_id) AS user_schema, o.name AS user_name, RTRIM(o.type) AS user_type, o.parent_object_id AS user_table_id
FROM sys.sql_expression_dependencies
LEFT JOIN sys.objects AS o ON o.object_id = referencing_id
WHERE referencing_class = 1 AND referenced_class = 1 AND (referencing_id {in_scope} OR referenced_id {in_scope});
