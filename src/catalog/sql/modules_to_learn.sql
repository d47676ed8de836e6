-- Views come first, and then the newest modules, up to 8 MB in all.
SELECT m.object_id, m.definition
FROM sys.sql_modules AS m
JOIN (SELECT o.object_id,
             SUM(CAST(DATALENGTH(t.definition) AS bigint)) OVER (
                 ORDER BY CASE WHEN o.type = 'V' THEN 0 ELSE 1 END, o.modify_date DESC, o.object_id
                 ROWS UNBOUNDED PRECEDING) AS bytes_so_far
      FROM sys.objects AS o
      JOIN sys.sql_modules AS t ON t.object_id = o.object_id
      WHERE o.is_ms_shipped = 0 AND o.type IN ('V', 'IF', 'TF', 'FN', 'P') AND DATALENGTH(t.definition) <= 1000000
     ) AS listed ON listed.object_id = m.object_id
WHERE listed.bytes_so_far <= 8000000;
