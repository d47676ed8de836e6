SELECT object_id, seed_value AS seed, increment_value AS increment, is_not_for_replication
FROM sys.identity_columns
WHERE object_id {in_scope};
