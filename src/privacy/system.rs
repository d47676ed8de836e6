//! The system objects that hold no values. Statistics, segments, cached SQL, locks and the log all
//! do, so whatever is not listed here is refused.

use crate::tsql::listed;

const CATALOG_VIEWS: &str = "all_columns all_objects all_parameters all_sql_modules all_views \
    allocation_units assemblies assembly_types change_tracking_databases change_tracking_tables \
    check_constraints columns computed_columns configurations data_spaces database_files \
    database_permissions database_principals database_query_store_options database_role_members \
    database_scoped_configurations databases default_constraints destination_data_spaces \
    extended_properties filegroups foreign_key_columns foreign_keys fulltext_catalogs \
    fulltext_index_columns fulltext_indexes index_columns indexes key_constraints masked_columns \
    master_files messages objects parameters partition_functions partition_schemes partitions periods \
    procedures schemas security_policies security_predicates sensitivity_classifications \
    server_permissions server_principals server_role_members spatial_indexes sql_dependencies \
    sql_expression_dependencies sql_modules stats stats_columns synonyms system_columns \
    system_objects table_types tables time_zone_info trigger_events triggers types views xml_indexes";
const AVAILABILITY_VIEWS: &str =
    "availability_groups availability_replicas dm_hadr_availability_replica_states";
const COUNTERS: &str = "dm_db_file_space_usage dm_db_index_operational_stats \
    dm_db_index_physical_stats dm_db_index_usage_stats dm_db_log_info dm_db_log_space_usage \
    dm_db_log_stats dm_db_missing_index_columns dm_db_missing_index_details \
    dm_db_missing_index_group_stats dm_db_missing_index_groups dm_db_partition_stats \
    dm_db_resource_stats dm_db_stats_properties dm_db_wait_stats dm_exec_cached_plans \
    dm_exec_connections dm_exec_procedure_stats dm_exec_query_stats dm_io_virtual_file_stats \
    dm_os_host_info dm_os_memory_clerks dm_os_performance_counters dm_os_process_memory \
    dm_os_schedulers dm_os_sys_info dm_os_sys_memory dm_os_volume_stats dm_os_wait_stats \
    dm_sql_referenced_entities dm_sql_referencing_entities dm_tran_active_transactions \
    dm_tran_session_transactions query_store_runtime_stats query_store_runtime_stats_interval \
    query_store_wait_stats";
const FUNCTIONS: &str = "fn_builtin_permissions fn_cdc_get_max_lsn fn_cdc_get_min_lsn \
    fn_cdc_map_lsn_to_time fn_cdc_map_time_to_lsn fn_helpcollations fn_listextendedproperty \
    fn_my_permissions fn_varbintohexstr";
const PROCEDURES: &str = "sp_column_privileges sp_columns sp_databases sp_datatype_info sp_depends \
    sp_fkeys sp_help sp_helpconstraint sp_helpdb sp_helpfile sp_helpfilegroup sp_helpindex \
    sp_helplanguage sp_helprole sp_helprolemember sp_helprotect sp_helpsort sp_helpsrvrolemember \
    sp_helpstats sp_helptext sp_helptrigger sp_helpuser sp_pkeys sp_server_info sp_spaceused \
    sp_special_columns sp_sproc_columns sp_statistics sp_stored_procedures sp_table_privileges \
    sp_tables sp_who sp_who2 sp_getapplock sp_releaseapplock sp_addextendedproperty \
    sp_updateextendedproperty sp_dropextendedproperty sp_recompile sp_refreshview \
    sp_refreshsqlmodule";
/// These are found without a schema.
const OLD_VIEWS: &str = "syscolumns syscomments sysconstraints sysdatabases sysfiles sysforeignkeys \
    syslanguages sysobjects systypes sysusers";
const SHIPPED_TABLES: &str = "spt_values backupfile backupmediafamily backupmediaset backupset \
    restorehistory sysjobs sysjobschedules sysjobactivity sysschedules syscategories lsn_time_mapping";

/// These views pass in a text that cannot read the columns beside them.
const VALUE_COLUMNS: [(&str, &[&str]); 3] = [
    ("dm_exec_sessions", &["context_info"]),
    ("identity_columns", &["last_value"]),
    ("sequences", &["current_value", "last_used_value"]),
];

/// Table functions of the language itself.
const BUILT_IN_SOURCES: &str = "OPENJSON STRING_SPLIT GENERATE_SERIES CHANGETABLE PREDICT \
    VECTOR_SEARCH REGEXP_MATCHES REGEXP_SPLIT_TO_TABLE AI_GENERATE_CHUNKS";

pub fn is_allowed(schema: Option<&str>, name: &str) -> bool {
    let lists = [
        CATALOG_VIEWS,
        AVAILABILITY_VIEWS,
        COUNTERS,
        FUNCTIONS,
        PROCEDURES,
        OLD_VIEWS,
        SHIPPED_TABLES,
    ];
    schema.is_some_and(|schema| listed(schema, "INFORMATION_SCHEMA"))
        || lists.iter().any(|list| listed(name, list))
        || !value_columns(name).is_empty()
}

/// The columns of an allowed view that may hold values all the same.
pub fn value_columns(view: &str) -> &'static [&'static str] {
    let found = VALUE_COLUMNS.iter().find(|(name, _)| listed(view, name));
    found.map_or(&[], |(_, columns)| columns)
}

/// Dropping a ledger table only renames it, and may cut its old name short. So no rule can be
/// matched against what is left.
pub fn is_dropped_ledger(name: &str) -> bool {
    name.to_ascii_lowercase().starts_with("mssql_droppedledger")
}

/// A system procedure wins over a namesake in `dbo`, so it needs no lookup.
pub fn is_procedure(name: &str) -> bool {
    listed(name, PROCEDURES) || listed(name, "sp_rename")
}

pub fn is_built_in_source(name: &str) -> bool {
    listed(name, BUILT_IN_SOURCES)
}
