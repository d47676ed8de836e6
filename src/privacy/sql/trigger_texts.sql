-- The catalog's triggers.sql has a row for each event, which would send each text up to three times.
SELECT t.parent_id AS object_id, OBJECT_DEFINITION(t.object_id) AS definition, t.is_disabled
FROM sys.triggers AS t
WHERE t.parent_class = 1 AND t.parent_id {in_scope};
