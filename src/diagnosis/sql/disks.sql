-- The free bytes beside each database file, and on each drive that has a letter.
SELECT f.physical_name AS beside_file, v.volume_mount_point AS root, CAST(v.available_bytes AS float) AS free_bytes
FROM sys.master_files AS f
CROSS APPLY sys.dm_os_volume_stats(f.database_id, f.file_id) AS v
WHERE f.type IN (0, 1)
/* 2019 */ UNION ALL SELECT NULL, d.fixed_drive_path, CAST(d.free_space_in_bytes AS float) FROM sys.dm_os_enumerate_fixed_drives AS d
;
