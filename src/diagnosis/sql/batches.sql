-- Despite their names, these counters are totals since the server started.
SELECT SUM(CASE WHEN counter_name = N'Batch Requests/sec' THEN CAST(cntr_value AS float) END) AS batches,
       SUM(CASE WHEN counter_name = N'SQL Compilations/sec' THEN CAST(cntr_value AS float) END) AS compilations
FROM sys.dm_os_performance_counters
WHERE object_name LIKE N'%:SQL Statistics%' AND counter_name IN (N'Batch Requests/sec', N'SQL Compilations/sec');
