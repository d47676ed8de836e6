-- Times are in microseconds and reads in pages; each row holds averages, so it is weighted.
WITH totals AS (
    SELECT p.query_id, COUNT(DISTINCT p.plan_id) AS plans, SUM(CAST(s.count_executions AS float)) AS executions,
           SUM(s.avg_cpu_time * s.count_executions) AS cpu, SUM(s.avg_duration * s.count_executions) AS duration,
           SUM(s.avg_logical_io_reads * s.count_executions) AS reads
    FROM sys.query_store_runtime_stats AS s
    JOIN sys.query_store_plan AS p ON p.plan_id = s.plan_id
    WHERE s.last_execution_time > CAST(@starts AS datetimeoffset) AND s.first_execution_time < CAST(@ends AS datetimeoffset)
      AND s.count_executions > 0
    GROUP BY p.query_id)
SELECT TOP (@limit) t.query_id, plans, executions, cpu, duration, reads, SUM(cpu) OVER () AS all_cpu,
       OBJECT_NAME(CAST(q.object_id AS int)) AS module, LEFT(x.query_sql_text, 2000) AS text
FROM totals AS t
JOIN sys.query_store_query AS q ON q.query_id = t.query_id
JOIN sys.query_store_query_text AS x ON x.query_text_id = q.query_text_id
ORDER BY CASE @order WHEN 'total_cpu' THEN cpu WHEN 'avg_cpu' THEN cpu / executions WHEN 'total_duration' THEN duration
                     WHEN 'avg_duration' THEN duration / executions WHEN 'reads' THEN reads ELSE executions END DESC;
