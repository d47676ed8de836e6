-- Of all the properties, describing and searching need only these. The others can be large.
SELECT major_id AS object_id, minor_id AS column_id, value
FROM sys.extended_properties
WHERE class = 1 AND LOWER(name) = 'ms_description' AND major_id {in_scope};
