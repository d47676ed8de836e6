-- A check on the whole table has column 0.
SELECT parent_object_id AS object_id, parent_column_id AS column_id, name, is_system_named, {definition}, is_disabled,
       is_not_trusted, is_not_for_replication
FROM sys.check_constraints
WHERE parent_object_id {in_scope}
ORDER BY name;
