SELECT column_id, CAST(seed_value AS nvarchar(40)) AS seed, CAST(increment_value AS nvarchar(40)) AS increment
FROM sys.identity_columns
WHERE object_id = @first;
