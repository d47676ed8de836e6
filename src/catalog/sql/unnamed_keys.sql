SELECT parent_object_id AS object_id, name
FROM sys.key_constraints
WHERE parent_object_id {in_scope} AND is_system_named = 1;
