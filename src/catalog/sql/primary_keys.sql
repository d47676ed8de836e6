-- For the schema index, which reads every table and needs none of its other indexes.
SELECT ic.object_id, ic.column_id
FROM sys.indexes AS i
JOIN sys.index_columns AS ic ON ic.object_id = i.object_id AND ic.index_id = i.index_id
WHERE i.is_primary_key = 1 AND ic.key_ordinal > 0
ORDER BY ic.object_id, ic.key_ordinal;
