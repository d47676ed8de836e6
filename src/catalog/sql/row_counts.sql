-- The heap or the clustered index holds each row once.
SELECT object_id, CAST(SUM(rows) AS bigint) AS amount
FROM sys.partitions
WHERE index_id IN (0, 1) AND object_id {in_scope}
GROUP BY object_id;
