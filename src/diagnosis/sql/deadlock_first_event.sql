-- The first event of any kind shows how far back the files reach. A sort would read them all again.
SELECT TOP (1) SUBSTRING(event_data, CHARINDEX('timestamp="', event_data) + 11, 19) AS first_event
FROM sys.fn_xe_file_target_read_file('system_health*.xel', NULL, NULL, NULL);
