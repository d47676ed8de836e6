-- A running Agent always has sessions, but without VIEW SERVER STATE they cannot be seen.
SELECT (SELECT COUNT(*) FROM sys.dm_exec_sessions WHERE program_name LIKE 'SQLAgent - %') AS agent_sessions,
       HAS_PERMS_BY_NAME(NULL, NULL, 'VIEW SERVER STATE') AS sees_sessions,
       (SELECT MIN(run_date) FROM msdb.dbo.sysjobhistory) AS oldest_date,
       CAST(CONVERT(char(8), DATEADD(day, -7, GETDATE()), 112) AS int) AS week_ago;
