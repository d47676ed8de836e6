-- One row for each event of each trigger on the objects. A trigger on the database has the parent 0.
SELECT t.object_id AS id, t.parent_id, t.name, t.is_ms_shipped, t.is_disabled, t.is_instead_of_trigger, e.type_desc AS event,
       e.is_first, e.is_last
FROM sys.triggers AS t
LEFT JOIN sys.trigger_events AS e ON e.object_id = t.object_id AND t.parent_class = 1
WHERE t.parent_id {in_scope}
ORDER BY t.name, t.object_id, e.type;
