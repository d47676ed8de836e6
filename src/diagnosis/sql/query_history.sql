-- One query's runs, by plan, in up to 28 equal parts of the period. Times are in microseconds, and reads in pages.
SELECT r.plan_id, CAST(MIN(r.first_execution_time) AS datetimeoffset(0)) AS first_run, SUM(CAST(r.count_executions AS float)) AS executions,
       SUM(r.avg_duration * r.count_executions) AS duration, SUM(r.avg_cpu_time * r.count_executions) AS cpu,
       SUM(r.avg_logical_io_reads * r.count_executions) AS reads
FROM (SELECT s.plan_id, s.first_execution_time, s.count_executions, s.avg_duration, s.avg_cpu_time, s.avg_logical_io_reads,
             DATEDIFF(minute, CAST(@starts AS datetimeoffset), s.first_execution_time)
                 / (DATEDIFF(minute, CAST(@starts AS datetimeoffset), CAST(@ends AS datetimeoffset)) / 28 + 1) AS part
      FROM sys.query_store_runtime_stats AS s
      JOIN sys.query_store_plan AS p ON p.plan_id = s.plan_id
      WHERE p.query_id = @query_id AND s.count_executions > 0
        AND s.last_execution_time > CAST(@starts AS datetimeoffset) AND s.first_execution_time < CAST(@ends AS datetimeoffset)) AS r
GROUP BY r.part, r.plan_id
ORDER BY r.part, r.plan_id;
