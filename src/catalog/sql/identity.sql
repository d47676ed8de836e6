SELECT column_id, seed_value AS seed, increment_value AS increment
FROM sys.identity_columns
WHERE object_id = @first;
