-- The definition is NULL when it is encrypted, or hidden from this login.
SELECT definition, OBJECTPROPERTY(object_id, 'IsEncrypted') AS is_encrypted
FROM sys.sql_modules
WHERE object_id = @first;
