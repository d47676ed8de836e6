SELECT wait_type, CAST(waiting_tasks_count AS float) AS waits, CAST(wait_time_ms AS float) AS wait_ms,
       CAST(signal_wait_time_ms AS float) AS signal_ms
FROM sys.{view}
WHERE waiting_tasks_count > 0 AND wait_time_ms > 0;
