SELECT TYPE_NAME(user_type_id) AS type, CAST(current_value AS nvarchar(40)) AS current_value,
       CAST(increment AS nvarchar(40)) AS increment, CAST(minimum_value AS nvarchar(40)) AS minimum,
       CAST(maximum_value AS nvarchar(40)) AS maximum, is_cycling
FROM sys.sequences
WHERE object_id = @first;
