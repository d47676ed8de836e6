-- The forced plan of one query, and its latest ones.
SELECT TOP (5) plan_id, query_plan AS [xml]
FROM sys.query_store_plan
WHERE query_id = @query_id AND query_plan IS NOT NULL
ORDER BY is_forced_plan DESC, last_execution_time DESC;
