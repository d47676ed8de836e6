-- The id is NULL for a name that means nothing.
SELECT n.position, n.id
FROM (VALUES {numbered_ids}) AS n (position, id);
