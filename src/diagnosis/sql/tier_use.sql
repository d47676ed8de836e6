-- Azure SQL Database only. The latest 15 seconds, as percentages of the service tier's limits.
SELECT TOP (1) CAST(avg_cpu_percent AS float) AS cpu, CAST(avg_data_io_percent AS float) AS data_io,
       CAST(avg_log_write_percent AS float) AS log_writes, CAST(max_worker_percent AS float) AS workers
FROM sys.dm_db_resource_stats
ORDER BY end_time DESC;
