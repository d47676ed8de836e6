-- Sizes are in kilobytes. A request that still waits has no grant.
SELECT session_id, requested_memory_kb AS requested, granted_memory_kb AS granted, max_used_memory_kb AS used, wait_time_ms AS wait_ms
FROM sys.dm_exec_query_memory_grants
WHERE session_id <> @@SPID;
