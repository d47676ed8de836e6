-- A run that began in an earlier session of Agent has no end recorded, and is not running.
SELECT CAST(j.job_id AS varchar(36)) AS job, j.name AS job_name, j.enabled, DATEDIFF(second, a.start_execution_date, GETDATE()) AS running_seconds
FROM msdb.dbo.sysjobs AS j
LEFT JOIN msdb.dbo.sysjobactivity AS a ON a.job_id = j.job_id AND a.stop_execution_date IS NULL
     AND a.session_id = (SELECT MAX(session_id) FROM msdb.dbo.sysjobactivity);
