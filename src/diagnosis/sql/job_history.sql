-- The last week, newest first. Step 0 is the outcome of a whole run, and is written after its steps. Status 0 is a
-- failure and 1 a success. Dates are numbers that read as yyyymmdd, and times and durations as hhmmss.
SELECT job, step_id, step_name, run_status, run_date, run_time, run_duration, message
FROM (SELECT CAST(job_id AS varchar(36)) AS job, instance_id, step_id, step_name, run_status, run_date, run_time, run_duration,
             CASE WHEN step_id > 0 THEN message END AS message,
             ROW_NUMBER() OVER (PARTITION BY job_id ORDER BY instance_id DESC) AS place
      FROM msdb.dbo.sysjobhistory
      WHERE (step_id = 0 OR run_status = 0) AND run_date >= CAST(CONVERT(char(8), DATEADD(day, -7, GETDATE()), 112) AS int)) AS history
WHERE place <= 100
ORDER BY job, instance_id DESC;
