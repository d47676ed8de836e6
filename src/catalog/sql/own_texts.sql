-- Class 0 is the database, whose id here is 0.
SELECT major_id AS object_id, minor_id AS column_id, CAST(name AS nvarchar(128)) AS name, value
FROM sys.extended_properties
WHERE class IN (0, 1) AND LOWER(name) IN ('agents.md', 'constitution.md') AND major_id {in_scope};
