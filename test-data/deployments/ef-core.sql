-- In the form of an idempotent script from Entity Framework Core.
IF OBJECT_ID(N'[__EFMigrationsHistory]') IS NULL
BEGIN
    CREATE TABLE [__EFMigrationsHistory] ([MigrationId] nvarchar(150) NOT NULL PRIMARY KEY);
END;
GO

BEGIN TRANSACTION;
GO

IF NOT EXISTS (SELECT * FROM [__EFMigrationsHistory] WHERE [MigrationId] = N'2_Shelves')
BEGIN
    IF SCHEMA_ID(N'stock') IS NULL EXEC(N'CREATE SCHEMA [stock];');
    DECLARE @var0 sysname;
    SELECT @var0 = [name] FROM [sys].[check_constraints] WHERE [parent_object_id] = OBJECT_ID(N'[Books]');
    IF @var0 IS NOT NULL EXEC(N'ALTER TABLE [Books] DROP CONSTRAINT [' + @var0 + '];');
    ALTER TABLE [Books] ADD [Shelf] nvarchar(20) NULL;
    EXEC(N'UPDATE [Books] SET [Shelf] = N''Kid''''s''');
    DECLARE @description AS sql_variant;
    SET @description = N'Where it stands';
    EXEC sp_addextendedproperty 'MS_Description', @description, 'SCHEMA', N'dbo', 'TABLE', N'Books', 'COLUMN', N'Shelf';
END;
GO

IF NOT EXISTS (SELECT * FROM [__EFMigrationsHistory] WHERE [MigrationId] = N'2_Shelves')
BEGIN
    CREATE TABLE [stock].[Shelves] ([Id] int NOT NULL IDENTITY PRIMARY KEY, [Name] nvarchar(20) NOT NULL);
END;
GO

IF NOT EXISTS (SELECT * FROM [__EFMigrationsHistory] WHERE [MigrationId] = N'2_Shelves')
BEGIN
    IF EXISTS (SELECT * FROM [sys].[identity_columns] WHERE [object_id] = OBJECT_ID(N'[stock].[Shelves]'))
        SET IDENTITY_INSERT [stock].[Shelves] ON;
    EXEC(N'INSERT INTO [stock].[Shelves] ([Id], [Name])
    VALUES (7, N''Top'')');
    IF EXISTS (SELECT * FROM [sys].[identity_columns] WHERE [object_id] = OBJECT_ID(N'[stock].[Shelves]'))
        SET IDENTITY_INSERT [stock].[Shelves] OFF;
    EXEC(N'CREATE UNIQUE INDEX [IX_Pages] ON [Books] ([Pages]) WHERE [Pages] IS NOT NULL');
    INSERT INTO [__EFMigrationsHistory] ([MigrationId]) VALUES (N'2_Shelves');
END;
GO

COMMIT;
GO
