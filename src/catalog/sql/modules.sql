-- The definition is NULL when it is encrypted, or hidden from this login.
SELECT object_id, definition, is_schema_bound, uses_ansi_nulls, uses_quoted_identifier,
       CASE WHEN definition IS NULL THEN OBJECTPROPERTY(object_id, 'IsEncrypted') END AS is_encrypted
FROM sys.sql_modules
WHERE object_id {in_scope};
