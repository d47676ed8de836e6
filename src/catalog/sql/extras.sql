-- What is found and not covered. An index id of -1 stands for the whole table.
SELECT DISTINCT object_id, index_id, 'the compression' AS feature
FROM sys.partitions WHERE object_id {in_scope} AND data_compression IN (1, 2, 4)
UNION ALL SELECT object_id, stats_id, 'the option STATISTICS_NORECOMPUTE'
FROM sys.stats WHERE object_id {in_scope} AND no_recompute = 1 AND user_created = 0 AND auto_created = 0
UNION ALL SELECT object_id, -1, 'a full-text index'
FROM sys.fulltext_indexes WHERE object_id {in_scope}
UNION ALL SELECT object_id, -1, 'change tracking'
FROM sys.change_tracking_tables WHERE object_id {in_scope}
/* 2016 */ UNION ALL SELECT object_id, index_id, 'the option COMPRESSION_DELAY'
/* 2016 */ FROM sys.indexes WHERE object_id {in_scope} AND compression_delay > 0
/* 2019 */ UNION ALL SELECT object_id, index_id, 'the option OPTIMIZE_FOR_SEQUENTIAL_KEY'
/* 2019 */ FROM sys.indexes WHERE object_id {in_scope} AND optimize_for_sequential_key = 1
/* 2022 */ UNION ALL SELECT DISTINCT object_id, index_id, 'the XML compression'
/* 2022 */ FROM sys.partitions WHERE object_id {in_scope} AND xml_compression = 1
/* 2022 */ UNION ALL SELECT DISTINCT object_id, index_id, 'the columnstore order'
/* 2022 */ FROM sys.index_columns WHERE object_id {in_scope} AND column_store_order_ordinal > 0
;
