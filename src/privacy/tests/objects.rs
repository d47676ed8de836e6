//! What the tests' catalog holds.

/// Each object's name, its columns and its text. `=` gives a column's formula, and `:` its type and then its
/// case sensitivity.
pub const OBJECTS: &[(&str, &str, &str)] = &[
    ("dbo.Customers", "Id, Tenant, Name, Email, Card", ""),
    ("dbo.CustomersHistory", "Id, Tenant, Name, Email, Card", ""),
    (
        "cdc.dbo_Customers_CT",
        "__$operation, Id, Card, OldMail",
        "",
    ),
    ("dbo.Orders", "Id, Customer, Total", ""),
    ("sales.Orders", "Id, Email", ""),
    ("dbo.Payroll", "Id, Salary", ""),
    ("dbo.PayrollHistory", "Id, Salary", ""),
    (
        "dbo.People",
        "Id, Email, Lower=lower([Email]), Next=[Id]+(1), Other=[dbo].[MailOf]([Id])",
        "",
    ),
    (
        "dbo.Names",
        "Id, Name",
        "CREATE VIEW dbo.Names AS SELECT Id, Name FROM Customers",
    ),
    (
        "dbo.Mails",
        "Id, Mail",
        "CREATE VIEW Mails WITH SCHEMABINDING AS SELECT Id, c.Email AS Mail -- it\nFROM dbo.Customers c WITH CHECK OPTION;",
    ),
    (
        "dbo.Listed",
        "a, b",
        "CREATE VIEW Listed (a, b) AS WITH m (x, y) AS (SELECT Id, Mail FROM Mails) SELECT x, y FROM m",
    ),
    (
        "sales.Own",
        "Id, Email",
        "CREATE VIEW sales.Own AS SELECT * FROM Orders",
    ),
    (
        "dbo.Gmail",
        "Id",
        "CREATE VIEW Gmail AS SELECT Id FROM (SELECT Id, Email e FROM Customers) d WHERE e LIKE '%gmail%'",
    ),
    (
        "dbo.Joined",
        "Id",
        "CREATE VIEW Joined AS SELECT c.Id FROM Customers c JOIN People p ON p.Email = c.Email WHERE c.Email IS NOT NULL GROUP BY c.Id, c.Email",
    ),
    (
        "dbo.Tree",
        "Id, Email",
        "CREATE VIEW Tree AS WITH t AS (SELECT Id, Email FROM People UNION ALL SELECT Id, Email FROM t) SELECT * FROM t",
    ),
    ("dbo.Pay", "Id", "CREATE VIEW Pay AS SELECT Id FROM Payroll"),
    (
        "dbo.Remote",
        "Id",
        "CREATE VIEW Remote AS SELECT Id FROM far.Shop.dbo.Customers",
    ),
    ("dbo.Encrypted", "Id", "CREATE VIEW"),
    (
        "dbo.ById",
        "Email",
        "CREATE FUNCTION ById (@id int, @n int = 5) RETURNS TABLE AS RETURN (SELECT TOP (@n) Email FROM Customers WHERE Id = @id)",
    ),
    (
        "dbo.MailOf",
        "",
        "CREATE FUNCTION MailOf (@id int) RETURNS nvarchar(50) AS BEGIN RETURN (SELECT Email FROM Customers WHERE Id = @id) END",
    ),
    (
        "dbo.NameOf",
        "",
        "CREATE FUNCTION NameOf (@id int) RETURNS nvarchar(50) AS BEGIN RETURN (SELECT Name FROM Customers WHERE Id = @id) END",
    ),
    (
        "dbo.Ping",
        "Email",
        "CREATE FUNCTION Ping () RETURNS @t TABLE (Email int) AS BEGIN INSERT @t SELECT dbo.Pong() UNION SELECT Email FROM Customers RETURN END",
    ),
    (
        "dbo.Pong",
        "",
        "CREATE FUNCTION Pong () RETURNS int AS BEGIN RETURN (SELECT TOP 1 * FROM dbo.Ping()) END",
    ),
    (
        "dbo.Dynamic",
        "",
        "CREATE PROCEDURE Dynamic AS EXEC ('SELECT 1')",
    ),
    (
        "dbo.Totals",
        "",
        "CREATE PROCEDURE Totals AS SELECT Name, SUM(Total * 2), COUNT(*) FROM Customers c JOIN Orders o ON o.Customer = c.Id GROUP BY Name",
    ),
    ("dbo.Clients", "", "[dbo].[Customers]"),
    ("dbo.Sales", "", "[dbo].[Orders]"),
    ("dbo.Nodes", "Id, Email", ""),
    ("dbo.Notes", "Id, Body", ""),
    ("dbo.Leads", "Id, Contact", ""),
    ("sales.Customers", "Id, Email", ""),
    ("sales.Staff", "Id, Email", ""),
    ("sales.Scratch", "Id", ""),
    ("sales.Payroll", "Id", ""),
    ("dbo.Stock", "Id, Qty", ""),
    ("dbo.Offers", "Id, Amount", ""),
    ("dbo.Bonuses", "Id, Guess", ""),
    ("dbo.Tickets", "Id, Email", ""),
    ("dbo.Visits", "Id, Email", ""),
    ("dbo.Letters", "Id, Address, Slip", ""),
    ("dbo.Addresses", "Id, Address", ""),
    (
        "dbo.Post",
        "Id, a",
        "CREATE VIEW Post AS SELECT Id, Address AS a FROM Letters",
    ),
    (
        "dbo.TopPay",
        "",
        "CREATE FUNCTION TopPay () RETURNS int AS BEGIN RETURN (SELECT MAX(Salary) FROM Payroll) END",
    ),
    ("dbo.Members", "Id, Name, Email", ""),
    ("dbo.Drafts", "Id", ""),
    ("dbo.Shipments", "Id, Freight", ""),
    ("dbo.Parcels", "Shipment", ""),
    ("dbo.Cards", "Id, Addr", ""),
    ("dbo.Flyers", "Id, Addr, AddrKey=lower([Addr])", ""),
    ("dbo.Logins", "Id, Name, Email", ""),
    ("dbo.Signups", "Id, Name, Email", ""),
    ("dbo.Handles", "Name, Address", ""),
    ("dbo.Aliases", "Name, Email", ""),
    ("dbo.Carts", "Id", ""),
    ("dbo.CartLines", "Cart", ""),
    ("dbo.Staffers", "Id", ""),
    ("dbo.ts_readings", "Id, v", ""),
    ("dbo.MSSQL_DroppedLedgerTable_Cust_1F", "Id, Card", ""),
    (
        "dbo.Stocked",
        "Id, Qty",
        "CREATE VIEW Stocked AS SELECT Id, Qty FROM Stock",
    ),
    ("dbo.Shelf", "", "[dbo].[Stocked]"),
    (
        "dbo.Value",
        "Id, Email",
        "CREATE FUNCTION Value (@id dbo.IdType) RETURNS TABLE AS RETURN SELECT Id, Email FROM Customers WHERE Id = @id",
    ),
    (
        "dbo.Echo",
        "v, Email",
        "CREATE FUNCTION Echo (@v nvarchar(50)) RETURNS TABLE AS RETURN SELECT @v AS v, Email FROM Customers",
    ),
    (
        "dbo.ts_label",
        "",
        "CREATE FUNCTION ts_label (@v int) RETURNS int AS BEGIN RETURN @v END",
    ),
    (
        "dbo.Log",
        "",
        "CREATE PROCEDURE Log @text nvarchar(50) AS EXEC Store @text",
    ),
    (
        "dbo.Store",
        "",
        "CREATE PROCEDURE Store @text nvarchar(50) AS RETURN",
    ),
];
pub const COPIES: [(&str, &str); 3] = [
    ("CustomersHistory", "Customers"),
    ("dbo_Customers_CT", "Customers"),
    ("PayrollHistory", "Payroll"),
];

/// Each table, and a trigger on it.
pub const TRIGGERS: [(&str, &str); 7] = [
    (
        "Members",
        "CREATE TRIGGER f ON Members WITH EXECUTE AS OWNER AFTER DELETE AS SELECT Email FROM deleted",
    ),
    (
        "Parcels",
        "CREATE TRIGGER g ON Parcels FOR UPDATE NOT FOR REPLICATION AS SELECT Salary FROM Payroll",
    ),
    (
        "Drafts",
        "CREATE TRIGGER h ON Drafts AFTER DELETE, UPSERT AS SELECT Salary FROM Payroll",
    ),
    (
        "Stock",
        "CREATE TRIGGER a ON Stock AFTER INSERT, UPDATE, DELETE AS SELECT Email FROM Customers",
    ),
    (
        "Payroll",
        "CREATE TRIGGER d ON Payroll AFTER DELETE AS SELECT Salary FROM deleted",
    ),
    (
        "CartLines",
        "CREATE TRIGGER b ON CartLines AFTER DELETE AS SELECT Salary FROM Payroll",
    ),
    (
        "People",
        "CREATE TRIGGER c ON People AFTER UPDATE AS DECLARE @e nvarchar(50) = (SELECT Email FROM inserted) EXEC Log @e",
    ),
];
/// Each table, and one to which its changes cascade.
pub const CASCADES: [(&str, &str); 3] = [
    ("Shipments", "Parcels"),
    ("Carts", "CartLines"),
    ("Staffers", "Payroll"),
];
/// Each table, column and default.
pub const DEFAULTS: [(&str, &str, &str); 4] = [
    ("Logins", "Email", "(suser_sname())"),
    ("Offers", "Amount", "([dbo].[TopPay]())"),
    (
        "Tickets",
        "Email",
        "(CONVERT([nvarchar](50),session_context(N'a')))",
    ),
    ("Visits", "Email", "(suser_sname())"),
];
/// Each column with its table, and the one that it refers to. Those between two tables make one key.
pub const FOREIGN_KEYS: [[(&str, &str); 2]; 11] = [
    [("Aliases", "Name"), ("Handles", "Name")],
    [("Aliases", "Email"), ("Handles", "Address")],
    [("Cards", "Addr"), ("People", "Lower")],
    [("Flyers", "AddrKey"), ("Nodes", "Email")],
    [("Logins", "Name"), ("Members", "Name")],
    [("Logins", "Email"), ("Members", "Email")],
    [("Signups", "Name"), ("Members", "Name")],
    [("Signups", "Email"), ("Members", "Email")],
    [("Letters", "Address"), ("Nodes", "Email")],
    [("Letters", "Slip"), ("Payroll", "Id")],
    [("Visits", "Email"), ("Addresses", "Address")],
];
