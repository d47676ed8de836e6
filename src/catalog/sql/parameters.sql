-- Parameter 0 is a scalar function's return value.
SELECT p.object_id, p.parameter_id AS id, CAST(p.name AS nvarchar(128)) AS name, p.user_type_id, t.name AS type_name,
       b.name AS base_type, p.max_length, p.precision, p.scale, p.is_output, p.is_readonly
FROM sys.all_parameters AS p
LEFT JOIN sys.types AS t ON t.user_type_id = p.user_type_id
LEFT JOIN sys.types AS b ON b.user_type_id = p.system_type_id AND p.system_type_id <> p.user_type_id
WHERE p.object_id {in_scope}
ORDER BY p.object_id, p.parameter_id;
