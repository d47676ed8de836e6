-- A foreign key is visible only with some right on the table that has it, but TableHasForeignRef counts them all.
-- Babelfish cannot end a transaction once it has been asked about rights on an object, so there they stay unknown.
SELECT t.id AS object_id,
       HAS_PERMS_BY_NAME(t.name, 'OBJECT', 'SELECT') AS can_select, HAS_PERMS_BY_NAME(t.name, 'OBJECT', 'INSERT') AS can_insert,
       HAS_PERMS_BY_NAME(t.name, 'OBJECT', 'UPDATE') AS can_update, HAS_PERMS_BY_NAME(t.name, 'OBJECT', 'DELETE') AS can_delete,
       HAS_PERMS_BY_NAME(t.name, 'OBJECT', 'ALTER') AS can_alter,
       HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'VIEW DEFINITION') AS sees_definitions,
       HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'SELECT') AS reads_all,
       HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'UNMASK') AS can_unmask,
       OBJECTPROPERTY(t.id, 'TableHasForeignRef') AS is_referenced, OBJECTPROPERTY(t.id, 'TableIsMemoryOptimized') AS is_memory_optimized
FROM (SELECT n.id, CASE WHEN @@VERSION NOT LIKE 'Babelfish%' THEN QUOTENAME(OBJECT_SCHEMA_NAME(n.id)) + '.' + QUOTENAME(OBJECT_NAME(n.id)) END AS name
      FROM (VALUES {numbered_ids}) AS n (position, id)
      WHERE n.id IS NOT NULL) AS t;
