-- Pages are 8 KB. Unlike sys.dm_db_partition_stats, these views need no VIEW DATABASE STATE.
SELECT p.object_id, CAST(SUM(a.total_pages) * 8 AS bigint) AS amount
FROM sys.partitions AS p
JOIN sys.allocation_units AS a ON a.container_id = CASE WHEN a.type = 2 THEN p.partition_id ELSE p.hobt_id END
WHERE a.type IN (1, 2, 3) AND p.object_id BETWEEN @first AND @last
GROUP BY p.object_id;
