SELECT DB_NAME() AS name, SUM(CAST(size AS bigint)) * 8 AS kilobytes
FROM sys.database_files
WHERE type IN (0, 1);
