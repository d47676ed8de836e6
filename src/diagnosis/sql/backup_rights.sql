-- Verifying a backup needs CREATE DATABASE, as restoring one does. Any of these gives it.
SELECT IS_SRVROLEMEMBER('dbcreator') AS in_role,
       HAS_PERMS_BY_NAME(NULL, NULL, 'CREATE ANY DATABASE') AS on_server,
       HAS_PERMS_BY_NAME('master', 'DATABASE', 'CREATE DATABASE') AS in_master;
