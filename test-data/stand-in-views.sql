-- Tables and functions with the documented names and types of the system views that diagnosis reads, and a few rows.
-- The live suite runs the real queries over them, which also works on an engine that lacks the views.
CREATE SCHEMA fake;
GO
CREATE TABLE dbo.Worn (id int NOT NULL CONSTRAINT PK_Worn PRIMARY KEY, a int, b int);
CREATE INDEX IX_Worn ON dbo.Worn (a);
CREATE TABLE fake.database_files (file_id int, type tinyint, type_desc nvarchar(60), name sysname, size int, max_size int, growth int, data_space_id int DEFAULT 0, is_read_only bit DEFAULT 0);
INSERT INTO fake.database_files (file_id, type, type_desc, name, size, max_size, growth) VALUES (1, 0, 'ROWS', 'data', 1000, 1000, 8), (2, 1, 'LOG', 'log', 131072, -1, 10), (3, 2, 'FILESTREAM', 'blobs', 0, -1, 0);
CREATE TABLE fake.backupset (backup_set_id int, media_set_id int, database_name nvarchar(128), type char(1), backup_start_date datetime, backup_finish_date datetime, first_lsn numeric(25,0), last_lsn numeric(25,0),
    backup_set_uuid uniqueidentifier DEFAULT NEWID(), differential_base_guid uniqueidentifier, position int DEFAULT 1, is_damaged bit DEFAULT 0, is_snapshot bit DEFAULT 0, is_copy_only bit DEFAULT 0, has_bulk_logged_data bit DEFAULT 0,
    family_guid uniqueidentifier DEFAULT '00000000-0000-0000-0000-00000000000F', user_name nvarchar(128) DEFAULT 'vault', name nvarchar(128), description nvarchar(255),
    first_recovery_fork_guid uniqueidentifier DEFAULT '00000000-0000-0000-0000-000000000001', last_recovery_fork_guid uniqueidentifier DEFAULT '00000000-0000-0000-0000-000000000001');
INSERT INTO fake.backupset (backup_set_id, media_set_id, database_name, type, backup_start_date, backup_finish_date, first_lsn, last_lsn)
VALUES (1, 1, DB_NAME(), 'D', '20200101 01:00', '20200101 01:10', 1000000000000000000000008, 1000000000000000000000010),
       (2, 2, DB_NAME(), 'L', '20200101 02:00', '20200101 02:01', 1000000000000000000000005, 1000000000000000000000020),
       (3, 3, DB_NAME(), 'D', DATEADD(day, -10, GETDATE()), DATEADD(day, -10, GETDATE()), 2000000000000000000000000, 2000000000000000000000001), (4, 3, 'other', 'D', GETDATE(), GETDATE(), 1, 2);
-- These were restored here from another server's database of the same name.
INSERT INTO fake.backupset (backup_set_id, media_set_id, database_name, type, backup_start_date, backup_finish_date, first_lsn, last_lsn, family_guid, position)
VALUES (5, 2, DB_NAME(), 'D', '20200101 01:20', '20200101 01:21', 1000000000000000000000011, 1000000000000000000000012, NEWID(), 2),
       (6, 3, DB_NAME(), 'D', GETDATE(), GETDATE(), 1, 2, NEWID(), 2);
CREATE TABLE fake.database_recovery_status (database_id int, family_guid uniqueidentifier);
INSERT INTO fake.database_recovery_status VALUES (DB_ID(), '00000000-0000-0000-0000-00000000000F');
CREATE TABLE fake.backupmediafamily (media_set_id int, family_sequence_number tinyint, mirror tinyint, device_type tinyint, physical_device_name nvarchar(260));
INSERT INTO fake.backupmediafamily VALUES (1, 1, 0, 2, 'E:\a.bak'), (1, 2, 0, 2, 'E:\b.bak'), (1, 1, 1, 2, 'F:\mirror.bak'), (2, 1, 0, 2, 'E:\o''clock.trn');
CREATE TABLE fake.backupfile (backup_set_id int, logical_name nvarchar(128), physical_name nvarchar(260), state tinyint, file_type char(1) DEFAULT 'D', file_size numeric(20,0) DEFAULT 8192);
INSERT INTO fake.backupfile (backup_set_id, logical_name, physical_name, state) VALUES (1, 'data', 'D:\sql\shop.mdf', 0), (1, 'gone', 'D:\sql\gone.ndf', 8), (2, 'data', 'D:\sql\shop.mdf', 0), (2, 'added', 'D:\sql\added.ndf', 0);
CREATE TABLE fake.sysjobs (job_id uniqueidentifier, name sysname, enabled tinyint);
INSERT INTO fake.sysjobs VALUES (NEWID(), 'Nightly', 1), (NEWID(), 'Monthly', 1);
CREATE TABLE fake.sysjobservers (job_id uniqueidentifier, server_id int, last_run_outcome tinyint, last_run_date int, last_run_time int, last_run_duration int);
INSERT INTO fake.sysjobservers SELECT job_id, 0, 0, 20200101, 10203, 5 FROM fake.sysjobs;
CREATE TABLE fake.sysjobactivity (session_id int, job_id uniqueidentifier, start_execution_date datetime, stop_execution_date datetime);
INSERT INTO fake.sysjobactivity SELECT 1, job_id, '20200101', NULL FROM fake.sysjobs UNION ALL SELECT 2, job_id, NULL, NULL FROM fake.sysjobs;
CREATE TABLE fake.sysjobhistory (instance_id int, job_id uniqueidentifier, step_id int, step_name sysname, run_status int, run_date int, run_time int, run_duration int, message nvarchar(4000));
INSERT INTO fake.sysjobhistory SELECT n, job_id, step, 'Load', 0, 29990101, 10203, 5, 'Divide by zero.' FROM fake.sysjobs CROSS JOIN (VALUES (1, 3), (2, 0)) AS entries (n, step) WHERE name = 'Nightly';
CREATE TABLE fake.dm_hadr_database_replica_states (database_id int, group_id uniqueidentifier, replica_id uniqueidentifier, is_local bit, synchronization_state_desc nvarchar(60), is_suspended bit, suspend_reason_desc nvarchar(60), log_send_queue_size bigint, redo_queue_size bigint, last_commit_time datetime);
INSERT INTO fake.dm_hadr_database_replica_states VALUES (DB_ID(), NULL, NEWID(), 1, 'SYNCHRONIZED', 0, NULL, NULL, NULL, '20200101 00:10'), (DB_ID(), NULL, NEWID(), 0, 'SYNCHRONIZING', 0, NULL, 70, 0, '20200101');
CREATE TABLE fake.dm_hadr_availability_replica_states (replica_id uniqueidentifier, role_desc nvarchar(60), connected_state_desc nvarchar(60));
CREATE TABLE fake.availability_replicas (replica_id uniqueidentifier, replica_server_name nvarchar(256), availability_mode_desc nvarchar(60));
INSERT INTO fake.availability_replicas SELECT replica_id, CASE is_local WHEN 1 THEN 'here' ELSE 'far' END, 'ASYNCHRONOUS_COMMIT' FROM fake.dm_hadr_database_replica_states;
CREATE TABLE fake.availability_groups (group_id uniqueidentifier, name sysname);
CREATE TABLE fake.indexes (object_id int, index_id int, name sysname, type tinyint, is_disabled bit);
INSERT INTO fake.indexes VALUES (OBJECT_ID('dbo.Worn'), 1, 'PK_Worn', 1, 0);
CREATE TABLE fake.dm_db_partition_stats (object_id int, index_id int, partition_number int, in_row_data_page_count bigint);
INSERT INTO fake.dm_db_partition_stats VALUES (OBJECT_ID('dbo.Worn'), 1, 1, 50000);
CREATE TABLE fake.stats (object_id int, stats_id int, name sysname);
INSERT INTO fake.stats VALUES (OBJECT_ID('dbo.Worn'), 1, 'stale'), (OBJECT_ID('dbo.Worn'), 2, 'fresh');
CREATE TABLE fake.dm_db_missing_index_details (index_handle int, database_id smallint, object_id int, equality_columns nvarchar(4000), inequality_columns nvarchar(4000), included_columns nvarchar(4000));
INSERT INTO fake.dm_db_missing_index_details VALUES (1, DB_ID(), OBJECT_ID('dbo.Worn'), '[b]', NULL, '[a]'), (2, -1, OBJECT_ID('dbo.Worn'), '[id]', '[b]', NULL);
CREATE TABLE fake.dm_db_missing_index_groups (index_group_handle int, index_handle int);
INSERT INTO fake.dm_db_missing_index_groups VALUES (11, 1), (12, 2);
CREATE TABLE fake.dm_db_missing_index_group_stats (group_handle int, user_seeks bigint, user_scans bigint, avg_total_user_cost float, avg_user_impact float);
INSERT INTO fake.dm_db_missing_index_group_stats VALUES (11, 990, 10, 5, 80), (12, 1, 0, 1, 1);
CREATE TABLE fake.dm_db_index_usage_stats (database_id smallint, object_id int, index_id int, user_seeks bigint, user_scans bigint, user_lookups bigint, user_updates bigint,
    last_user_seek datetime, last_user_scan datetime, last_user_lookup datetime, last_user_update datetime, last_system_scan datetime);
INSERT INTO fake.dm_db_index_usage_stats SELECT DB_ID(), object_id, index_id, 0, 0, 0, 700, NULL, NULL, NULL, GETDATE(), DATEADD(day, -20, GETDATE()) FROM sys.indexes WHERE object_id = OBJECT_ID('dbo.Worn');
CREATE TABLE fake.objects (object_id int, modify_date datetime);
INSERT INTO fake.objects VALUES (OBJECT_ID('dbo.Worn'), '20200101');
CREATE TABLE fake.database_query_store_options (actual_state smallint, readonly_reason int, current_storage_size_mb bigint, max_storage_size_mb bigint, wait_stats_capture_mode smallint);
INSERT INTO fake.database_query_store_options VALUES (2, 0, 10, 100, 1);
CREATE TABLE fake.query_store_query_text (query_text_id bigint, query_sql_text nvarchar(max));
INSERT INTO fake.query_store_query_text VALUES (1, 'SELECT often'), (2, 'SELECT heavy');
CREATE TABLE fake.query_store_query (query_id bigint, query_text_id bigint, object_id bigint);
INSERT INTO fake.query_store_query VALUES (21, 1, 0), (22, 2, 0);
CREATE TABLE fake.query_store_plan (plan_id bigint, query_id bigint, is_forced_plan bit DEFAULT 0, force_failure_count bigint DEFAULT 0,
    last_force_failure_reason_desc nvarchar(128), last_execution_time datetimeoffset DEFAULT SYSDATETIMEOFFSET(), query_plan nvarchar(max) DEFAULT '<ShowPlanXML/>');
INSERT INTO fake.query_store_plan (plan_id, query_id) VALUES (31, 21), (32, 21), (33, 22), (34, 21);
CREATE TABLE fake.query_store_runtime_stats (plan_id bigint, last_execution_time datetimeoffset, count_executions bigint, avg_cpu_time float, avg_duration float, avg_logical_io_reads float,
    execution_type tinyint DEFAULT 0, avg_rowcount float DEFAULT 1, min_logical_io_reads bigint DEFAULT 1, max_logical_io_reads bigint DEFAULT 9,
    first_execution_time datetimeoffset, max_duration bigint DEFAULT 900000);
INSERT INTO fake.query_store_runtime_stats (plan_id, last_execution_time, count_executions, avg_cpu_time, avg_duration, avg_logical_io_reads)
VALUES (34, DATEADD(day, -10, SYSDATETIMEOFFSET()), 50, 100, 100, 3), (31, SYSDATETIMEOFFSET(), 900, 1000, 2000, 3), (32, SYSDATETIMEOFFSET(), 100, 21000, 200000, 3), (33, SYSDATETIMEOFFSET(), 1, 1000000, 9000000, 50000), (33, '20010101', 999, 9000000, 1, 1);
UPDATE fake.query_store_runtime_stats SET first_execution_time = DATEADD(minute, -5, last_execution_time);
CREATE TABLE fake.query_store_runtime_stats_interval (runtime_stats_interval_id bigint, start_time datetimeoffset, end_time datetimeoffset);
INSERT INTO fake.query_store_runtime_stats_interval VALUES (1, '20010101', '20010102'), (2, DATEADD(minute, -30, SYSDATETIMEOFFSET()), DATEADD(minute, 30, SYSDATETIMEOFFSET()));
CREATE TABLE fake.query_store_wait_stats (plan_id bigint, runtime_stats_interval_id bigint, wait_category_desc nvarchar(128), total_query_wait_time_ms bigint);
INSERT INTO fake.query_store_wait_stats VALUES (31, 2, 'Lock', 500), (32, 2, 'Lock', 17000), (32, 1, 'CPU', 9), (33, 2, 'Memory', 9);
CREATE TABLE fake.dm_exec_query_stats (sql_handle varbinary(64), plan_handle varbinary(64), query_hash binary(8), statement_start_offset int, statement_end_offset int, execution_count bigint, total_worker_time bigint, total_elapsed_time bigint, total_logical_reads bigint);
INSERT INTO fake.dm_exec_query_stats
VALUES (0x01, 0x01, 0x0A, 0, 22, 900, 900000, 1, 1), (0x01, 0x01, 0x0A, 0, 22, 100, 2100000, 1, 1), (0x01, 0x01, 0x0B, 28, -1, 1, 1000000, 1, 1), (0x01, 0x02, 0x0C, 0, -1, 1, 99000000, 1, 1);
CREATE TABLE fake.dm_exec_sessions (session_id smallint, login_name nvarchar(128), host_name nvarchar(128), program_name nvarchar(128), database_id smallint, is_user_process bit);
INSERT INTO fake.dm_exec_sessions VALUES (-101, 'quiet', NULL, NULL, DB_ID(), 1), (1, 'holder', 'pc', 'app', DB_ID(), 1), (2, 'waiter', 'pc', 'app', DB_ID(), 1), (3, 'system', NULL, NULL, 1, 0);
CREATE TABLE fake.dm_exec_requests (session_id smallint, database_id smallint, status nvarchar(30), command nvarchar(32), blocking_session_id smallint, wait_type nvarchar(60), wait_time int, total_elapsed_time int, cpu_time int, logical_reads bigint, sql_handle varbinary(64), statement_start_offset int, wait_resource nvarchar(256));
INSERT INTO fake.dm_exec_requests VALUES (2, DB_ID(), 'suspended', 'SELECT', 1, 'LCK_M_S', 40000, 40010, 3, 9, 0x01, 28, 'KEY: 5:1'), (3, 1, 'background', 'LAZY WRITER', 0, NULL, 0, 9, 0, 0, NULL, NULL, '');
CREATE TABLE fake.dm_exec_connections (session_id int, parent_connection_id uniqueidentifier, most_recent_sql_handle varbinary(64));
INSERT INTO fake.dm_exec_connections VALUES (1, NULL, 0x01), (1, NEWID(), 0x01), (2, NULL, 0x01);
CREATE TABLE fake.dm_tran_session_transactions (session_id int, transaction_id bigint);
INSERT INTO fake.dm_tran_session_transactions VALUES (1, 7);
CREATE TABLE fake.dm_tran_active_transactions (transaction_id bigint, transaction_begin_time datetime);
INSERT INTO fake.dm_tran_active_transactions VALUES (7, DATEADD(minute, -5, GETDATE()));
CREATE TABLE fake.dm_xe_sessions (name nvarchar(256));
INSERT INTO fake.dm_xe_sessions VALUES ('system_health');
CREATE TABLE fake.dm_os_wait_stats (wait_type nvarchar(60), waiting_tasks_count bigint, wait_time_ms bigint, signal_wait_time_ms bigint);
INSERT INTO fake.dm_os_wait_stats VALUES ('LAZYWRITER_SLEEP', 9, 9000000000000000000, 0), ('WRITELOG', 1000, 500000, 1000), ('OLEDB', 0, 0, 0);
CREATE TABLE fake.dm_os_schedulers (status nvarchar(60), runnable_tasks_count int, work_queue_count bigint);
INSERT INTO fake.dm_os_schedulers VALUES ('VISIBLE ONLINE', 1, 0), ('VISIBLE ONLINE', 0, 0), ('HIDDEN ONLINE', 9, 9);
CREATE TABLE fake.dm_exec_query_memory_grants (session_id smallint, requested_memory_kb bigint, granted_memory_kb bigint, max_used_memory_kb bigint, wait_time_ms bigint);
INSERT INTO fake.dm_exec_query_memory_grants VALUES (1, 4096, 4096, 8, NULL), (2, 1024, NULL, NULL, 700);
CREATE TABLE fake.dm_db_file_space_usage (user_object_reserved_page_count bigint, internal_object_reserved_page_count bigint, version_store_reserved_page_count bigint);
INSERT INTO fake.dm_db_file_space_usage VALUES (128, 128, 0), (0, 0, 128);
CREATE TABLE fake.master_files (database_id int, file_id int, name sysname, type tinyint);
INSERT INTO fake.master_files VALUES (DB_ID(), 2, 'log', 1);
GO
CREATE VIEW fake.ticks AS SELECT CAST(DATEDIFF(second, '20200101', SYSUTCDATETIME()) AS bigint) AS seconds;
GO
CREATE VIEW fake.dm_os_sys_info AS SELECT 1000 * seconds AS process_kernel_time_ms, 3000 * seconds AS process_user_time_ms FROM fake.ticks;
GO
CREATE VIEW fake.dm_os_performance_counters AS
SELECT CAST('MSSQL$A:SQL Statistics' AS nchar(128)) AS object_name, CAST(c.name AS nchar(128)) AS counter_name, 900 * seconds AS cntr_value
FROM fake.ticks CROSS JOIN (VALUES ('Batch Requests/sec'), ('SQL Compilations/sec')) AS c (name);
GO
CREATE FUNCTION fake.dm_io_virtual_file_stats (@database int, @file int) RETURNS TABLE AS
RETURN SELECT CAST(DB_ID() AS smallint) AS database_id, CAST(2 AS smallint) AS file_id, CAST(0 AS bigint) AS num_of_reads, CAST(0 AS bigint) AS io_stall_read_ms,
              20 * seconds AS num_of_writes, 1000 * seconds AS io_stall_write_ms FROM fake.ticks;
GO
CREATE FUNCTION fake.space_used (@name sysname, @property varchar(30)) RETURNS int AS BEGIN RETURN 950; END;
GO
CREATE FUNCTION fake.dm_db_log_info (@database int) RETURNS TABLE AS
RETURN SELECT a.n AS file_id FROM (VALUES (1), (2), (3)) AS a(n);
GO
CREATE FUNCTION fake.dm_db_index_physical_stats (@database smallint, @object int, @index int, @partition int, @mode nvarchar(20)) RETURNS TABLE AS
RETURN SELECT CAST(a.kind AS nvarchar(60)) AS alloc_unit_type_desc, CAST(a.amount AS float) AS avg_fragmentation_in_percent
       FROM (VALUES ('IN_ROW_DATA', 62), ('LOB_DATA', 99)) AS a(kind, amount) WHERE @mode = 'LIMITED';
GO
CREATE FUNCTION fake.dm_db_stats_properties (@object int, @stats int) RETURNS TABLE AS
RETURN SELECT @stats AS stats_id, CAST('20200101' AS datetime2(6)) AS last_updated, CAST(10000 AS bigint) AS [rows],
              CAST(CASE WHEN @stats = 1 THEN 6000 ELSE 0 END AS bigint) AS modification_counter;
GO
-- The real value is a sql_variant. Casting one breaks the rest of the batch on Babelfish.
CREATE FUNCTION fake.dm_exec_plan_attributes (@plan varbinary(64)) RETURNS TABLE AS
RETURN SELECT CAST('dbid' AS varchar(128)) AS attribute, CASE WHEN @plan = 0x01 THEN CAST(DB_ID() AS int) ELSE -1 END AS value
       UNION ALL SELECT CAST('user_id' AS varchar(128)), CAST(DB_ID() AS int);
GO
CREATE FUNCTION fake.dm_exec_sql_text (@handle varbinary(64)) RETURNS TABLE AS
RETURN SELECT CAST(NULL AS int) AS objectid, CAST('SELECT often; SELECT heavy' AS nvarchar(max)) AS text WHERE @handle IS NOT NULL;
GO
CREATE FUNCTION fake.dm_os_volume_stats (@database int, @file int) RETURNS TABLE AS
RETURN SELECT CAST('D:\' AS nvarchar(512)) AS volume_mount_point, CAST(107374182400 AS bigint) AS total_bytes, CAST(2147483648 AS bigint) AS available_bytes;
GO
CREATE FUNCTION fake.fn_xe_file_target_read_file (@path nvarchar(260), @metadata nvarchar(260), @file nvarchar(260), @offset bigint) RETURNS TABLE AS
RETURN SELECT CAST('xml_deadlock_report' AS nvarchar(256)) AS object_name, @path AS file_name, CAST(0 AS bigint) AS file_offset,
              CAST('<event timestamp="2020-01-01T00:00:00.000Z"><deadlock><process-list><process id="a" spid="51"><inputbuf>SELECT stuck</inputbuf></process></process-list></deadlock></event>' AS nvarchar(max)) AS event_data;
GO
