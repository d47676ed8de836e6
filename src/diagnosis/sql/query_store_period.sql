-- Query Store adds runs up by interval. These are the ends of the intervals that the period touches.
SELECT CAST(MIN(start_time) AS datetimeoffset(0)) AS starts,
       CAST(CASE WHEN MAX(end_time) > SYSDATETIMEOFFSET() THEN SYSDATETIMEOFFSET() ELSE MAX(end_time) END AS datetimeoffset(0)) AS ends
FROM sys.query_store_runtime_stats_interval
WHERE end_time > CAST(@starts AS datetimeoffset) AND start_time < CAST(@ends AS datetimeoffset);
