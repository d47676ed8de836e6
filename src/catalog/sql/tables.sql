SELECT object_id, is_filetable, is_tracked_by_cdc, lock_escalation
       /* 2014 */ , is_memory_optimized
       /* 2016 */ , is_external, temporal_type, OBJECT_SCHEMA_NAME(history_table_id) AS history_schema, OBJECT_NAME(history_table_id) AS history_table
       /* 2017 */ , is_node, is_edge
       /* 2022 */ , ledger_type, ledger_view_id
FROM sys.tables
WHERE object_id {in_scope};
