-- Each plan's runs in the period and in the 14 days before, for the 200 queries that lost the most time.
-- Times are in microseconds. Runs that were cancelled or failed are left out.
WITH runs AS (
    SELECT p.query_id, p.plan_id, s.count_executions, s.avg_duration, s.avg_cpu_time, s.avg_rowcount, s.min_logical_io_reads, s.max_logical_io_reads,
           CASE WHEN s.last_execution_time > CAST(@starts AS datetimeoffset) THEN 1 ELSE 0 END AS is_recent
    FROM sys.query_store_runtime_stats AS s
    JOIN sys.query_store_plan AS p ON p.plan_id = s.plan_id
    WHERE s.execution_type = 0 AND s.count_executions > 0
      AND s.last_execution_time > DATEADD(day, -14, CAST(@starts AS datetimeoffset)) AND s.first_execution_time < CAST(@ends AS datetimeoffset)),
totals AS (
    SELECT query_id, plan_id, is_recent, SUM(CAST(count_executions AS float)) AS executions, SUM(avg_duration * count_executions) AS duration,
           SUM(avg_cpu_time * count_executions) AS cpu, SUM(avg_rowcount * count_executions) AS [rows],
           CAST(MIN(min_logical_io_reads) AS float) AS least_reads, CAST(MAX(max_logical_io_reads) AS float) AS most_reads
    FROM runs
    GROUP BY query_id, plan_id, is_recent),
worst AS (
    SELECT TOP (200) query_id
    FROM totals
    GROUP BY query_id
    HAVING MIN(is_recent) < MAX(is_recent)
    ORDER BY SUM(duration * is_recent) - SUM(executions * is_recent) * SUM(duration * (1 - is_recent)) / NULLIF(SUM(executions * (1 - is_recent)), 0) DESC)
SELECT t.query_id, t.plan_id, t.is_recent, t.executions, t.duration, t.cpu, t.[rows], t.least_reads, t.most_reads,
       p.is_forced_plan, p.force_failure_count, OBJECT_NAME(CAST(q.object_id AS int)) AS module, LEFT(x.query_sql_text, 2000) AS text
FROM worst AS w
JOIN totals AS t ON t.query_id = w.query_id
JOIN sys.query_store_plan AS p ON p.plan_id = t.plan_id
JOIN sys.query_store_query AS q ON q.query_id = w.query_id
JOIN sys.query_store_query_text AS x ON x.query_text_id = q.query_text_id
ORDER BY t.query_id, t.plan_id;
