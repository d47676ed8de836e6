-- Agent purges its history, but never a job's last outcome. A job that has never run has the date 0.
IF HAS_PERMS_BY_NAME('msdb.dbo.sysjobservers', 'OBJECT', 'SELECT') = 1
    SELECT CAST(job_id AS varchar(36)) AS job, 0 AS step_id, '' AS step_name, last_run_outcome AS run_status,
           last_run_date AS run_date, last_run_time AS run_time, last_run_duration AS run_duration
    FROM msdb.dbo.sysjobservers
    WHERE server_id = 0 AND last_run_date > 0;
