-- The CPU time is that of the whole process since it started, in milliseconds. The queues are those of this moment.
SELECT CAST(i.process_kernel_time_ms AS float) + CAST(i.process_user_time_ms AS float) AS cpu_ms, s.runnable, s.without_thread
FROM sys.dm_os_sys_info AS i
CROSS JOIN (SELECT SUM(runnable_tasks_count) AS runnable, SUM(work_queue_count) AS without_thread
            FROM sys.dm_os_schedulers
            WHERE status = N'VISIBLE ONLINE') AS s;
