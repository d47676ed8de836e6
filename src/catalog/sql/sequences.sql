SELECT s.object_id, s.user_type_id, t.name AS base_type, s.precision, s.start_value AS start, s.current_value, s.increment,
       s.minimum_value AS minimum, s.maximum_value AS maximum, s.is_cycling, s.is_cached, s.cache_size
FROM sys.sequences AS s
LEFT JOIN sys.types AS t ON t.user_type_id = s.system_type_id
WHERE s.object_id {in_scope};
