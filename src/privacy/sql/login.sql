SELECT CAST(DB_NAME() AS nvarchar(128)) AS [database], CAST(SCHEMA_NAME() AS nvarchar(128)) AS default_schema,
       IS_SRVROLEMEMBER('sysadmin') AS sysadmin,
       HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'VIEW DEFINITION') AS definitions,
       HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'VIEW ANY SENSITIVITY CLASSIFICATION') AS classifications,
       @@VERSION AS product;
