-- A row for each column of the statistics that were made by hand. Babelfish has none, and lacks sys.stats_columns.
IF EXISTS (SELECT 1 FROM sys.stats WHERE object_id {in_scope} AND user_created = 1)
    SELECT s.object_id, s.name, s.has_filter, s.filter_definition AS definition, s.no_recompute, c.column_id
    FROM sys.stats AS s
    JOIN sys.stats_columns AS c ON c.object_id = s.object_id AND c.stats_id = s.stats_id
    WHERE s.object_id {in_scope} AND s.user_created = 1
    ORDER BY s.object_id, s.stats_id, c.stats_column_id;
ELSE
    SELECT 0 AS object_id WHERE 1 = 0;
