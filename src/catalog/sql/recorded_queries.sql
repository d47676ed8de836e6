-- Only those that have come back after a day count, so that one wrong attempt is not learned.
SELECT TOP (500) t.query_sql_text AS text
FROM sys.query_store_query AS q
JOIN sys.query_store_query_text AS t ON t.query_text_id = q.query_text_id
WHERE q.object_id = 0 AND q.is_internal_query = 0 AND t.has_restricted_text = 0 AND DATALENGTH(t.query_sql_text) <= 20000
  AND q.last_execution_time > DATEADD(day, 1, q.initial_compile_start_time)
ORDER BY q.last_execution_time DESC;
