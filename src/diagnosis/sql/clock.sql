-- The server's own time tells how far apart two samples were, whatever the network added.
SELECT SYSUTCDATETIME() AS utc, COUNT(*) AS cores
FROM sys.dm_os_schedulers
WHERE status = N'VISIBLE ONLINE';
