SELECT t.name, t.is_disabled, t.is_instead_of_trigger, e.type_desc AS event
FROM sys.triggers AS t
LEFT JOIN sys.trigger_events AS e ON e.object_id = t.object_id
WHERE t.parent_class = 1 AND t.parent_id = @first
ORDER BY t.name, e.type;
