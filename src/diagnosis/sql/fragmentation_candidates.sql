SELECT COUNT(*) AS candidates
FROM sys.dm_db_partition_stats AS p
JOIN sys.indexes AS i ON i.object_id = p.object_id AND i.index_id = p.index_id
JOIN sys.tables AS t ON t.object_id = i.object_id
WHERE i.type IN (1, 2) AND i.is_disabled = 0 AND p.in_row_data_page_count >= 1000;
