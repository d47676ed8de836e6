-- One query's text, with its latest plans and their runs in the period. Times are in microseconds, and reads in pages.
SELECT TOP (20) p.plan_id, p.is_forced_plan, p.force_failure_count, p.last_force_failure_reason_desc AS force_failure,
       CAST(p.last_execution_time AS datetimeoffset(0)) AS last_run, t.executions, t.unfinished, t.duration, t.longest, t.cpu, t.reads,
       OBJECT_NAME(CAST(q.object_id AS int)) AS module, LEFT(x.query_sql_text, 4000) AS text
FROM sys.query_store_query AS q
JOIN sys.query_store_query_text AS x ON x.query_text_id = q.query_text_id
JOIN sys.query_store_plan AS p ON p.query_id = q.query_id
OUTER APPLY (SELECT SUM(CAST(s.count_executions AS float)) AS executions,
                    SUM(CAST(CASE WHEN s.execution_type = 0 THEN 0 ELSE s.count_executions END AS float)) AS unfinished,
                    SUM(s.avg_duration * s.count_executions) AS duration, CAST(MAX(s.max_duration) AS float) AS longest,
                    SUM(s.avg_cpu_time * s.count_executions) AS cpu, SUM(s.avg_logical_io_reads * s.count_executions) AS reads
             FROM sys.query_store_runtime_stats AS s
             WHERE s.plan_id = p.plan_id AND s.count_executions > 0
               AND s.last_execution_time > CAST(@starts AS datetimeoffset) AND s.first_execution_time < CAST(@ends AS datetimeoffset)) AS t
WHERE q.query_id = @query_id
ORDER BY p.is_forced_plan DESC, p.last_execution_time DESC;
