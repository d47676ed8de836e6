SELECT is_tracked_by_cdc
FROM sys.tables
WHERE object_id = @first;
