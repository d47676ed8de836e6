SELECT COUNT(*) AS tables,
       COUNT(CASE WHEN 1 IN (HAS_PERMS_BY_NAME(t.full_name, 'OBJECT', 'INSERT'), HAS_PERMS_BY_NAME(t.full_name, 'OBJECT', 'UPDATE'),
                             HAS_PERMS_BY_NAME(t.full_name, 'OBJECT', 'DELETE'), HAS_PERMS_BY_NAME(t.full_name, 'OBJECT', 'ALTER'))
                  THEN 1 END) AS writable
FROM (SELECT QUOTENAME(SCHEMA_NAME(schema_id)) + '.' + QUOTENAME(name) AS full_name FROM sys.tables) AS t;
