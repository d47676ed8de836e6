-- Empty without VIEW ANY DEFINITION. Azure SQL Database has no such view.
SELECT DB_NAME(database_id) AS name, SUM(CAST(size AS bigint)) * 8 AS kilobytes
FROM sys.master_files
GROUP BY database_id;
