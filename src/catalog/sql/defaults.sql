SELECT parent_column_id AS column_id, name, definition
FROM sys.default_constraints
WHERE parent_object_id = @first;
