-- The server looks among these first for any name that starts with sp_.
SELECT CAST(name AS nvarchar(128)) AS name
FROM sys.all_objects
WHERE is_ms_shipped = 1 AND LOWER(name) LIKE 'sp[_]%';
