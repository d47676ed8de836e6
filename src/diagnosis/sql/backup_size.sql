-- A full backup holds the pages in use, and at most the log that is in use. The folder is known from SQL Server 2019 on.
SELECT CAST(SERVERPROPERTY('InstanceDefaultBackupPath') AS nvarchar(4000)) AS folder,
       SUM(CAST(COALESCE(FILEPROPERTY(name, 'SpaceUsed'), size) AS float)) * 8192 AS bytes,
       MAX(CASE WHEN type IN (0, 1) THEN 0 ELSE 1 END) AS has_other_files
FROM sys.database_files;
