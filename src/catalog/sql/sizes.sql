-- Pages are 8 KB. Unlike sys.dm_db_partition_stats, these views need no VIEW DATABASE STATE. XML, spatial and
-- full-text indexes are internal tables. Each join is a plain equality, so that it can be hashed.
WITH parts AS (
    SELECT COALESCE(i.parent_id, p.object_id) AS object_id, p.hobt_id, p.partition_id
    FROM sys.partitions AS p
    LEFT JOIN sys.internal_tables AS i ON i.object_id = p.object_id AND i.internal_type IN (202, 204, 207, 211, 212, 213, 214, 215, 216, 221, 222, 236))
SELECT object_id, CAST(SUM(total_pages) * 8 AS bigint) AS amount
FROM (SELECT p.object_id, a.total_pages FROM parts AS p JOIN sys.allocation_units AS a ON a.container_id = p.hobt_id WHERE a.type IN (1, 3)
      UNION ALL
      SELECT p.object_id, a.total_pages FROM parts AS p JOIN sys.allocation_units AS a ON a.container_id = p.partition_id WHERE a.type = 2) AS units
WHERE object_id {in_scope}
GROUP BY object_id;
