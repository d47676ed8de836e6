-- The files of system_health are in the error log's folder, where a name with no path is looked for.
SELECT TOP (200) event_data AS graph
FROM sys.fn_xe_file_target_read_file('system_health*.xel', NULL, NULL, NULL)
WHERE object_name = 'xml_deadlock_report'
ORDER BY file_name DESC, file_offset DESC;
