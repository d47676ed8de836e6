SELECT parent_object_id AS object_id, parent_column_id AS column_id, name, is_system_named, {definition}
FROM sys.default_constraints
WHERE parent_object_id {in_scope};
