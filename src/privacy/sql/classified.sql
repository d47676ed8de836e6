-- SQL Server 2019 and later, and Azure SQL. It covers the tables at the other ends of their foreign keys too.
SELECT major_id AS object_id, minor_id AS column_id
FROM sys.sensitivity_classifications
WHERE class = 1
  AND (major_id {in_scope}
       OR major_id IN (SELECT referenced_object_id FROM sys.foreign_keys WHERE parent_object_id {in_scope})
       OR major_id IN (SELECT parent_object_id FROM sys.foreign_keys WHERE referenced_object_id {in_scope}));
