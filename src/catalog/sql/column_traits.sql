-- Few columns have any of these. In columns.sql they would add half as much again to a whole schema's rows.
SELECT object_id, column_id, is_sparse, is_rowguidcol, is_column_set, is_filestream, xml_collection_id, rule_object_id, default_object_id
       /* 2016 */ , generated_always_type, is_hidden, is_masked, encryption_type
FROM sys.columns
WHERE object_id {in_scope}
  AND (is_sparse = 1 OR is_rowguidcol = 1 OR is_column_set = 1 OR is_filestream = 1 OR xml_collection_id <> 0 OR rule_object_id <> 0
       /* 2016 */ OR generated_always_type <> 0 OR is_masked = 1 OR encryption_type IS NOT NULL
       OR (default_object_id <> 0
           AND default_object_id NOT IN (SELECT object_id FROM sys.default_constraints WHERE parent_object_id {in_scope})));
