-- LIMITED reads only the pages above the leaves, and only of the 50 largest partitions from 8 MB to 4 GB.
SELECT c.[schema], c.[table], c.[index], c.partition_number, c.partitions, c.pages,
       f.avg_fragmentation_in_percent AS fragmentation
FROM (SELECT TOP (50) SCHEMA_NAME(t.schema_id) AS [schema], t.name AS [table], i.name AS [index], i.object_id, i.index_id,
             p.partition_number, p.in_row_data_page_count AS pages,
             (SELECT COUNT(*) FROM sys.dm_db_partition_stats AS a WHERE a.object_id = p.object_id AND a.index_id = p.index_id) AS partitions
      FROM sys.dm_db_partition_stats AS p
      JOIN sys.indexes AS i ON i.object_id = p.object_id AND i.index_id = p.index_id
      JOIN sys.tables AS t ON t.object_id = i.object_id
      WHERE i.type IN (1, 2) AND i.is_disabled = 0 AND p.in_row_data_page_count BETWEEN 1000 AND 524288
      ORDER BY p.in_row_data_page_count DESC) AS c
CROSS APPLY sys.dm_db_index_physical_stats(DB_ID(), c.object_id, c.index_id, c.partition_number, 'LIMITED') AS f
WHERE f.alloc_unit_type_desc = 'IN_ROW_DATA';
