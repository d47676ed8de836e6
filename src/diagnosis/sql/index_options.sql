-- What CREATE INDEX … DROP_EXISTING would set back to its default, beyond what the index itself says.
-- An index on a partition scheme has no row.
SELECT i.object_id, i.index_id, s.no_recompute, p.data_compression_desc AS compression, d.name AS [filegroup]
FROM sys.indexes AS i
JOIN sys.data_spaces AS d ON d.data_space_id = i.data_space_id AND d.type = 'FG'
JOIN sys.partitions AS p ON p.object_id = i.object_id AND p.index_id = i.index_id
JOIN sys.stats AS s ON s.object_id = i.object_id AND s.stats_id = i.index_id
WHERE i.type = 2;
