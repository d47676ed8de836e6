SELECT t.name AS type, s.current_value, s.increment,
       s.minimum_value AS minimum, s.maximum_value AS maximum, s.is_cycling
FROM sys.sequences AS s
JOIN sys.types AS t ON t.user_type_id = s.system_type_id
WHERE s.object_id = @first;
