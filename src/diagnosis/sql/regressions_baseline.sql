SELECT COUNT(*) AS earlier_runs
FROM (SELECT TOP (1) 1 AS one FROM sys.query_store_runtime_stats
      WHERE last_execution_time BETWEEN DATEADD(day, -15, SYSDATETIMEOFFSET()) AND DATEADD(day, -1, SYSDATETIMEOFFSET())) AS earlier;
