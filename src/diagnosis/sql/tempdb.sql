-- Sizes are in pages. A file with no limit counts with its present size. A latch's resource starts with its database's id, which for tempdb is 2.
SELECT u.temporary_tables, u.work_space, u.row_versions, f.most_pages, f.unlimited_files, r.latch_waiters,
       {free_on_disk} AS free_on_disk
FROM (SELECT SUM(CAST(user_object_reserved_page_count AS float)) AS temporary_tables,
             SUM(CAST(internal_object_reserved_page_count AS float)) AS work_space,
             SUM(CAST(version_store_reserved_page_count AS float)) AS row_versions
      FROM tempdb.sys.dm_db_file_space_usage) AS u
CROSS JOIN (SELECT SUM(CAST(CASE WHEN growth = 0 OR max_size < size THEN size ELSE max_size END AS float)) AS most_pages,
                   SUM(CASE WHEN growth > 0 AND max_size = -1 THEN 1 ELSE 0 END) AS unlimited_files
            FROM tempdb.sys.database_files
            WHERE type = 0) AS f
CROSS JOIN (SELECT COUNT(*) AS latch_waiters
            FROM sys.dm_exec_requests
            WHERE wait_type LIKE N'PAGELATCH%' AND wait_resource LIKE N'2:%') AS r;
