SELECT ic.object_id, ic.index_id, ic.column_id, CAST(c.name AS nvarchar(128)) AS name, ic.key_ordinal, ic.is_descending_key,
       ic.is_included_column
FROM sys.index_columns AS ic
JOIN sys.columns AS c ON c.object_id = ic.object_id AND c.column_id = ic.column_id
WHERE ic.object_id {in_scope}
ORDER BY ic.object_id, ic.index_id, ic.key_ordinal, ic.index_column_id;
