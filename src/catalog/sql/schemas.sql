-- While change data capture is on, the schema cdc belongs to it. Otherwise that is a name like any other.
SELECT CAST(s.name AS nvarchar(128)) AS name, d.is_cdc_enabled
FROM sys.schemas AS s
LEFT JOIN sys.databases AS d ON d.name = DB_NAME() AND s.name = 'cdc';
