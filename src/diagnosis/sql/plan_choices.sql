-- One query's text, and which of its plans is forced.
SELECT p.plan_id, p.is_forced_plan, LEFT(x.query_sql_text, 600) AS text
FROM sys.query_store_plan AS p
JOIN sys.query_store_query AS q ON q.query_id = p.query_id
JOIN sys.query_store_query_text AS x ON x.query_text_id = q.query_text_id
WHERE p.query_id = @query_id;
