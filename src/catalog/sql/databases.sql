SELECT name, state_desc AS state, recovery_model_desc AS recovery_model, compatibility_level
FROM sys.databases
ORDER BY name;
