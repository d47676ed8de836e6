SELECT COUNT(*) AS earlier_runs
FROM (SELECT TOP (1) 1 AS one FROM sys.query_store_runtime_stats
      WHERE last_execution_time BETWEEN DATEADD(day, -14, CAST(@starts AS datetimeoffset)) AND CAST(@starts AS datetimeoffset)) AS earlier;
