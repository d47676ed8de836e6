-- Those that cannot be read come too, so that they can be counted.
SELECT object_id, definition
FROM sys.sql_modules
WHERE definition IS NULL OR LOWER(definition) LIKE LOWER(@pattern);
