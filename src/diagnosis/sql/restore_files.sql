-- Each file of the database, with the first of those backups that holds it and the last. State 8 is a dropped file.
-- Only the size of a data or log file is known. It follows restore.sql, which declares its variables.
SELECT f.logical_name, MAX(f.physical_name) AS physical_name, MIN(b.backup_set_id) AS first_backup, MAX(b.backup_set_id) AS last_backup,
       MAX(CASE WHEN f.file_type IN ('D', 'L') THEN CAST(f.file_size AS float) END) AS bytes
FROM msdb.dbo.backupfile AS f
JOIN msdb.dbo.backupset AS b ON b.backup_set_id = f.backup_set_id
WHERE b.database_name = DB_NAME() AND (@family IS NULL OR b.family_guid = @family)
  AND b.backup_finish_date >= @from AND (@to IS NULL OR b.backup_finish_date <= @to) AND f.state <> 8
GROUP BY f.logical_name;
