-- SQL Server 2017 and later. What one query waited for in the period, and whether waits are recorded at all.
SELECT o.wait_stats_capture_mode AS is_recorded, t.category, t.wait_ms
FROM sys.database_query_store_options AS o
LEFT JOIN (SELECT w.wait_category_desc AS category, SUM(CAST(w.total_query_wait_time_ms AS float)) AS wait_ms
           FROM sys.query_store_wait_stats AS w
           JOIN sys.query_store_plan AS p ON p.plan_id = w.plan_id
           JOIN sys.query_store_runtime_stats_interval AS i ON i.runtime_stats_interval_id = w.runtime_stats_interval_id
           WHERE p.query_id = @query_id AND i.end_time > CAST(@starts AS datetimeoffset) AND i.start_time < CAST(@ends AS datetimeoffset)
           GROUP BY w.wait_category_desc) AS t ON 1 = 1
ORDER BY t.wait_ms DESC;
