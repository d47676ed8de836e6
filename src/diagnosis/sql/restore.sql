-- The backups from the third last full one before @until to the first of the log after it, with a row for each of their
-- files. Times are the server's local time. An LSN has 25 digits, so it comes as text.
DECLARE @target datetime = COALESCE(CAST(@until AS datetime), GETDATE());
-- Another program's snapshots must not push the last full backup that can be restored out of sight.
DECLARE @from datetime = (SELECT MIN(began) FROM (SELECT TOP (3) s.backup_start_date AS began FROM msdb.dbo.backupset AS s
                          WHERE s.database_name = DB_NAME() AND (@family IS NULL OR s.family_guid = @family)
                            AND s.type = 'D' AND s.backup_finish_date <= @target AND s.is_snapshot = 0
                            AND EXISTS (SELECT 1 FROM msdb.dbo.backupmediafamily AS m WHERE m.media_set_id = s.media_set_id AND m.device_type % 100 IN (2, 5, 9))
                          ORDER BY s.is_copy_only, s.backup_finish_date DESC) AS latest);
-- Where there is none, another program may take them all.
SET @from = COALESCE(@from, (SELECT MIN(began) FROM (SELECT TOP (3) backup_start_date AS began FROM msdb.dbo.backupset
                             WHERE database_name = DB_NAME() AND (@family IS NULL OR family_guid = @family)
                               AND type = 'D' AND backup_finish_date <= @target
                             ORDER BY is_copy_only, backup_finish_date DESC) AS latest));
DECLARE @to datetime = (SELECT MIN(backup_finish_date) FROM msdb.dbo.backupset
                        WHERE database_name = DB_NAME() AND (@family IS NULL OR family_guid = @family) AND type = 'L' AND backup_start_date >= @target);
SELECT b.backup_set_id AS backup_id, b.type, CAST(b.backup_set_uuid AS varchar(36)) AS uuid, CAST(b.differential_base_guid AS varchar(36)) AS base,
       CAST(b.first_lsn AS varchar(25)) AS first_lsn, CAST(b.last_lsn AS varchar(25)) AS last_lsn,
       CAST(b.first_recovery_fork_guid AS varchar(36)) AS first_fork, CAST(b.last_recovery_fork_guid AS varchar(36)) AS last_fork,
       CONVERT(varchar(19), b.backup_start_date, 126) AS began, CONVERT(varchar(19), b.backup_finish_date, 126) AS finished,
       b.position, b.is_damaged, b.has_bulk_logged_data, m.device_type, b.is_snapshot,
       b.user_name AS taken_by, COALESCE(b.description, b.name) AS label,
       -- A snapshot's file holds no data, and a later backup at the start of a file has overwritten what was in it.
       CASE WHEN b.is_snapshot = 0 AND (b.backup_finish_date >= w.rewritten OR w.rewritten IS NULL) THEN m.physical_device_name END AS device
FROM msdb.dbo.backupset AS b
JOIN msdb.dbo.backupmediafamily AS m ON m.media_set_id = b.media_set_id AND m.mirror = 0
LEFT JOIN (SELECT n.physical_device_name, MAX(l.backup_finish_date) AS rewritten
           FROM msdb.dbo.backupset AS l
           JOIN msdb.dbo.backupmediafamily AS n ON n.media_set_id = l.media_set_id
           WHERE l.position = 1
           GROUP BY n.physical_device_name) AS w ON w.physical_device_name = m.physical_device_name
WHERE b.database_name = DB_NAME() AND (@family IS NULL OR b.family_guid = @family)
  AND b.type IN ('D', 'I', 'L') AND b.backup_finish_date >= @from AND (@to IS NULL OR b.backup_finish_date <= @to)
ORDER BY b.backup_finish_date, b.backup_set_id, m.family_sequence_number;
