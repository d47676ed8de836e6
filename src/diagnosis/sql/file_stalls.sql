-- Totals since each file was opened. A login that may not see the list of files gets no file's name or type.
SELECT v.database_id, v.file_id, DB_NAME(v.database_id) AS [database], f.name, f.type,
       CAST(v.num_of_reads AS float) AS reads, CAST(v.io_stall_read_ms AS float) AS read_ms,
       CAST(v.num_of_writes AS float) AS writes, CAST(v.io_stall_write_ms AS float) AS write_ms
FROM sys.dm_io_virtual_file_stats({database}, NULL) AS v
LEFT JOIN {files} f.file_id = v.file_id;
