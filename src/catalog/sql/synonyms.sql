SELECT object_id, base_object_name AS definition
FROM sys.synonyms
WHERE object_id {in_scope};
