-- Makes TestDB anew: the live suite's database, and the sample in docker/compose.yaml.
SET QUOTED_IDENTIFIER ON;
DROP DATABASE IF EXISTS TestDB;
GO
CREATE DATABASE TestDB;
GO
USE TestDB;
GO
CREATE SCHEMA test;
GO
CREATE TABLE test.Customers (
    CustomerID int IDENTITY(1, 1) CONSTRAINT PK_Customers PRIMARY KEY,
    Name nvarchar(40) NOT NULL,
    Email varchar(60) NULL,
    City nvarchar(30) NULL,
    ReferredBy int NULL CONSTRAINT FK_Customers_Referrer REFERENCES test.Customers (CustomerID)
);
CREATE TABLE test.Products (
    ProductID int NOT NULL CONSTRAINT PK_Products PRIMARY KEY,
    Title nvarchar(60) NOT NULL,
    Price decimal(9, 2) NOT NULL CONSTRAINT CK_Products_Price CHECK (Price >= 0),
    Stock smallint NOT NULL CONSTRAINT DF_Products_Stock DEFAULT 0
);
CREATE TABLE test.Orders (
    OrderID int NOT NULL CONSTRAINT PK_Orders PRIMARY KEY,
    CustomerID int NOT NULL CONSTRAINT FK_Orders_Customers REFERENCES test.Customers (CustomerID),
    OrderDate date NOT NULL,
    Freight money NULL
);
CREATE TABLE test.[Order Lines] (
    OrderID int NOT NULL CONSTRAINT FK_Lines_Orders REFERENCES test.Orders (OrderID) ON DELETE CASCADE,
    ProductID int NOT NULL CONSTRAINT FK_Lines_Products REFERENCES test.Products (ProductID),
    Quantity int NOT NULL,
    Pairs AS (Quantity / 2) PERSISTED,
    CONSTRAINT PK_Lines PRIMARY KEY (OrderID, ProductID)
);
CREATE TABLE test.Returns (
    ReturnID int NOT NULL CONSTRAINT PK_Returns PRIMARY KEY,
    OrderID int NOT NULL,
    ProductID int NOT NULL,
    CONSTRAINT FK_Returns_Lines FOREIGN KEY (OrderID, ProductID) REFERENCES test.[Order Lines] (OrderID, ProductID)
);
-- It declares no keys, as in many older databases.
CREATE TABLE test.[留言] (customer_id int NOT NULL, [内容] nvarchar(100) NOT NULL);
CREATE INDEX IX_Orders_Date ON test.Orders (OrderDate) INCLUDE (Freight);
CREATE TABLE test.AllTypes (
    id int NOT NULL, a_bit bit, a_tinyint tinyint, a_smallint smallint, a_bigint bigint, a_real real, a_float float,
    a_decimal decimal(38, 10), a_money money, a_smallmoney smallmoney, a_date date, a_time time(6),
    a_smalldatetime smalldatetime, a_datetime datetime, a_datetime2 datetime2(6), a_datetimeoffset datetimeoffset(6),
    a_guid uniqueidentifier, a_char char(3), a_varchar varchar(10), a_text text, a_nchar nchar(2),
    a_nvarchar nvarchar(max), a_ntext ntext, a_binary binary(2), a_varbinary varbinary(max), an_image image, an_xml xml,
    a_variant sql_variant
);
GO
CREATE VIEW test.CustomerOrders AS
SELECT c.Name, o.OrderID, o.Freight FROM test.Customers AS c JOIN test.Orders AS o ON o.CustomerID = c.CustomerID;
GO
CREATE PROCEDURE test.OrdersOf @Name nvarchar(40), @Since date = NULL, @Total money = NULL OUTPUT AS
BEGIN
    PRINT 'Looking up orders';
    SELECT OrderID FROM test.CustomerOrders WHERE Name = @Name ORDER BY OrderID;
    SELECT @Total = SUM(Freight) FROM test.CustomerOrders WHERE Name = @Name;
    RETURN 7;
END;
GO
CREATE FUNCTION test.WithTax (@Amount decimal(9, 2)) RETURNS decimal(9, 2) AS BEGIN RETURN @Amount * 1.2; END;
GO
CREATE TRIGGER test.KeepStock ON test.Returns AFTER INSERT AS
UPDATE test.Products SET Stock = Stock + 1 WHERE ProductID IN (SELECT ProductID FROM inserted);
GO
EXEC sp_addextendedproperty 'MS_Description', 'People who buy from the shop', 'SCHEMA', 'test', 'TABLE', 'Customers';
EXEC sp_addextendedproperty 'MS_Description', 'Shipping charge', 'SCHEMA', 'test', 'TABLE', 'Orders', 'COLUMN', 'Freight';
GO
INSERT INTO test.Customers (Name, Email, City, ReferredBy)
VALUES (N'Alder Books', 'orders@alder.example', N'Leeds', NULL), (N'Birch Café', 'hello@birch.example', N'Lyon', 1),
       (N'雪松商店', NULL, N'Leeds', 1);
INSERT INTO test.Products (ProductID, Title, Price, Stock)
VALUES (1, N'Kettle', 24.50, 10), (2, N'100% wool [red] scarf', 19.99, 4), (3, N'100 wool_red socks', 5.00, 0);
INSERT INTO test.Orders VALUES (10, 1, '20240131', 4.25), (11, 1, '20240229', 1.5), (12, 2, '20240301', NULL);
INSERT INTO test.[Order Lines] (OrderID, ProductID, Quantity) VALUES (10, 1, 2), (10, 2, 1), (11, 3, 6), (12, 1, 1);
INSERT INTO test.Returns VALUES (1, 10, 2);
INSERT INTO test.[留言] VALUES (3, N'请尽快发货');
INSERT INTO test.AllTypes (id) VALUES (2);
INSERT INTO test.AllTypes
VALUES (1, 1, 255, -32768, 9223372036854775807, 0.1, 0.1, -1234567890123456789012345678.0123456789, 123456789.1234,
        -214748.3648, '0001-01-01', '23:59:59.999999', '2079-06-06T23:59:00', '2024-02-29T12:00:00.997',
        '9999-12-31T23:59:59.999999', '2024-01-01T00:30:00.123456+05:30', '6F9619FF-8B86-D011-B42D-00C04FC964FF', 'ab',
        'café', 'text', N'中', N'😀 "quoted"', N'ntext', 0x00FF, 0xDEADBEEF, 0x01, '<a b="1">c</a>', CAST(42 AS int));
GO
