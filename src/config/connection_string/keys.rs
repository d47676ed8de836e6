//! What each driver's keys mean here. A key that matters is obeyed or refused, never ignored.
//!
//! The tables list keys in lower case, without their spaces and underscores.

use super::pairs::Pair;
use crate::config::section::{Values, insert, origin_of};
use crate::config::unknown::restriction_hint;
use crate::error::{Error, Result};
use crate::text::squash;

/// Keys whose value is a setting's value.
const OBEYED: &[(&str, &str)] = &[
    (
        "server servername host datasource address addr networkaddress",
        "host",
    ),
    ("port portnumber", "port"),
    ("instance instancename", "instance"),
    ("database databasename initialcatalog", "database"),
    (
        "userid uid user username clientid msiclientid aadsecureprincipalid",
        "user",
    ),
    (
        "password pwd clientsecret aadsecureprincipalsecret",
        "password",
    ),
    ("domain", "domain"),
    ("tenantid", "tenant_id"),
    ("serverspn", "server_spn"),
    ("trustservercertificate", "trust_server_certificate"),
    (
        "trustservercertificateca certificate sslrootcert cafile",
        "ca_file",
    ),
    ("applicationintent", "application_intent"),
    ("multisubnetfailover", "multi_subnet_failover"),
    ("applicationname appname app", "application_name"),
    ("language currentlanguage", "language"),
    ("minpoolsize", "pool_min"),
    ("maxpoolsize connectionlimit", "pool_max"),
];

/// Keys in seconds. Drivers write 0 or -1 when none was chosen, so our own value then applies.
const SECONDS: &[(&str, &str)] = &[
    (
        "connecttimeout connectiontimeout timeout logintimeout dialtimeout",
        "connection_timeout",
    ),
    ("commandtimeout querytimeout", "request_timeout"),
    ("connectionlifetime loadbalancetimeout", "pool_lifetime"),
];

/// node-mssql's and JDBC's keys in milliseconds.
const MILLISECONDS: &[(&str, &str)] = &[
    ("requesttimeout", "request_timeout"),
    ("locktimeout", "lock_timeout"),
];

/// These tune a driver. None changes where a login goes, who it is, or what it may do.
const WITHOUT_EFFECT: &[&str] = &[
    // ADO.NET and Entity Framework
    "provider metadata multipleactiveresultsets persistsecurityinfo pooling poolblockingperiod",
    "connectretrycount connectretryinterval enlist packetsize workstationid typesystemversion",
    "transactionbinding connectionreset transparentnetworkipresolution ipaddresspreference",
    "asynchronousprocessing",
    // ODBC, FreeTDS and SQLAlchemy
    "driver description marsconnection wsid tdsversion clientcharset charset autotranslate",
    "regional quotedid ansinpw keepalive keepaliveinterval longasmax usefmtonly",
    "connectionpooling autocommit fastexecutemany",
    // OLE DB
    "useprocedureforprepare tagwithcolumncollationwhenpossible datatypecompatibility oledbservices",
    // JDBC and jTDS
    "authenticationscheme sendstringparametersasunicode sendtimeasdatetime selectmethod",
    "responsebuffering sockettimeout cancelquerytimeout lastupdatecount xopenstates",
    "disablestatementpooling statementpoolingcachesize usebulkcopyforbatchinsert",
    "enablepreparedonfirstpreparedstatementcall serverpreparedstatementdiscardthreshold",
    "delayloadinglobs usentlmv2 uselobs preparesql characterencoding useunicode",
    // Prisma, go-mssqldb and node-mssql
    "schema pooltimeout isolationlevel log authenticator guidconversion enablearithabort useutc",
    "stream parsejson",
];

/// Keys that ask for what this server cannot do, each with its remedy. They are accepted when empty
/// or off.
const REFUSED: &[(&str, &str)] = &[
    (
        "servercertificate",
        "Name the issuing certificate in MSSQL_CA_FILE instead.",
    ),
    (
        "truststore truststorepassword truststoretype",
        "Export the CA with `keytool -exportcert -rfc`, name that file in MSSQL_CA_FILE, and \
         remove the trustStore keys.",
    ),
    (
        "sslprotocol tlsmin",
        "Remove it: the newest TLS version that both sides have is used.",
    ),
    (
        "failoverpartner failoverport failoverpartnerspn",
        "Use the listener's name, or add the partner as a connection.",
    ),
    (
        "attachdbfilename initialfilename userinstance",
        "Attach the file to a server, and name it with Database=….",
    ),
    (
        "columnencryptionsetting columnencryption",
        "Remove it; encrypted columns then read as bytes.",
    ),
    (
        "dsn filedsn",
        "ODBC data sources cannot be read here. Write Server=… and Database=… instead.",
    ),
    (
        "accesstoken",
        "A token expires. Set MSSQL_TOKEN_COMMAND to a command that prints one.",
    ),
    ("replication contextconnection", "Remove it."),
];

pub fn read(pairs: &[Pair], source: &str) -> Result<Values> {
    let mut values = Values::new();
    for pair in pairs {
        let origin = format!("{} in {source}", pair.key);
        let Some(settings) = meaning(pair, &origin)? else {
            check_unknown(pair, &origin, source)?;
            continue;
        };
        for (setting, value) in settings {
            // A later key replaces an earlier one, as in ADO.NET.
            values.shift_remove(&squash(setting));
            insert(&mut values, setting, origin.clone(), value)?;
        }
    }
    join_instance_to_host(&mut values)?;
    join_domain_to_user(&mut values)?;
    Ok(values)
}

pub fn is_understood(pair: &Pair) -> bool {
    matches!(meaning(pair, ""), Ok(Some(_)))
}

type Assignments = Vec<(&'static str, String)>;

/// The settings that a pair stands for, or `None` if its key is unknown.
fn meaning(pair: &Pair, origin: &str) -> Result<Option<Assignments>> {
    let key = squash(&pair.key);
    let value = pair.value.as_str();
    let word = squash(value);
    let is_off = matches!(word.as_str(), "" | "false" | "no" | "0" | "disabled");
    let look_up = |table: &[(&str, &'static str)]| {
        table
            .iter()
            .find(|(keys, _)| lists(keys, &key))
            .map(|row| row.1)
    };
    let refuse = |hint: &str| Error::invalid(format!("{origin} is not supported."), hint);
    let set = |setting: &'static str, value: &str| vec![(setting, value.to_owned())];

    if let Some(setting) = look_up(OBEYED) {
        if value.starts_with("{your_") || value == "your_password_here" {
            return Err(Error::invalid(
                format!("{origin} is still the Azure portal's placeholder."),
                "Fill it in.",
            ));
        }
        return Ok(Some(set(setting, value)));
    }
    if let Some(setting) = look_up(SECONDS) {
        if matches!(value, "0" | "-1") {
            return Ok(Some(Vec::new()));
        }
        return Ok(Some(set(setting, value)));
    }
    if let Some(setting) = look_up(MILLISECONDS) {
        if matches!(value, "" | "0" | "-1") {
            return Ok(Some(Vec::new()));
        }
        let milliseconds: u64 = value
            .parse()
            .map_err(|_| refuse("It accepts whole milliseconds."))?;
        return Ok(Some(set(
            setting,
            &milliseconds.div_ceil(1_000).to_string(),
        )));
    }
    if let Some(remedy) = look_up(REFUSED) {
        return if is_off {
            Ok(Some(Vec::new()))
        } else {
            Err(refuse(remedy))
        };
    }
    if WITHOUT_EFFECT.iter().any(|keys| lists(keys, &key)) {
        return Ok(Some(Vec::new()));
    }
    let settings = match key.as_str() {
        "encrypt" | "useencryptionfordata" => set("encrypt", encryption(value)),
        "sslmode" | "ssl" => ssl_mode(&word)
            .ok_or_else(|| refuse("It accepts disable, require, verify-ca or verify-full."))?,
        // Azure's JDBC string has the certificate's own wildcard here. The host's name is what has
        // to match it.
        "hostnameincertificate" if value.starts_with("*.") => Vec::new(),
        "hostnameincertificate" => set("host_name_in_certificate", value),
        "integratedsecurity" | "trustedconnection" if is_off => Vec::new(),
        "integratedsecurity" | "trustedconnection" => set("auth", "windows"),
        "authentication" | "fedauth" if matches!(word.as_str(), "" | "notspecified") => Vec::new(),
        "authentication" | "fedauth" => {
            let remedy = "Use Authentication=Active Directory Interactive, or Active Directory Default after `az login`.";
            set("auth", login_method(&word).ok_or_else(|| refuse(remedy))?)
        }
        "networklibrary" | "network" | "net" | "protocol" => match word.as_str() {
            "" | "dbmssocn" | "tcp" => Vec::new(),
            _ => {
                return Err(refuse(
                    "Remove it. For a named pipe, write np: before the server's name.",
                ));
            }
        },
        "readonly" if is_off => Vec::new(),
        _ => return Ok(None),
    };
    Ok(Some(settings))
}

fn lists(keys: &str, key: &str) -> bool {
    keys.split(' ').any(|listed| listed == key)
}

/// An unknown key is an error unless it is empty, as many are in a UDL file.
fn check_unknown(pair: &Pair, origin: &str, source: &str) -> Result<()> {
    if pair.may_be_secret {
        return Err(Error::invalid(
            format!("{source} has an unknown key just after the password, or inside it."),
            "Put a password that holds a ; in quotes, or for ODBC, JDBC and Prisma in braces. In \
             a URL write ? as %3F, ; as %3B and & as %26. Otherwise check that key against \
             docs/CONFIGURATION.md.",
        ));
    }
    if pair.value.is_empty() {
        return Ok(());
    }
    let hint = restriction_hint(&pair.key)
        .unwrap_or("Check its spelling or remove it. docs/CONFIGURATION.md lists the keys.");
    Err(Error::invalid(format!("{origin} is not supported."), hint))
}

/// go-mssqldb's and Prisma's words for `encrypt`, in ours.
fn encryption(value: &str) -> &str {
    match squash(value).as_str() {
        "disable" | "dangerplaintext" => "none",
        "t" => "true",
        "f" => "false",
        _ => value,
    }
}

/// DBHub's `sslmode` and jTDS's `ssl`. In both, `require` encrypts without checking the
/// certificate.
fn ssl_mode(mode: &str) -> Option<Assignments> {
    let encrypted = |trusts_any: bool| {
        vec![
            ("encrypt", "true".to_owned()),
            ("trust_server_certificate", trusts_any.to_string()),
        ]
    };
    match mode {
        "" => Some(Vec::new()),
        "disable" | "off" | "false" | "request" => Some(vec![("encrypt", "false".to_owned())]),
        "require" => Some(encrypted(true)),
        "verifyca" | "verifyfull" | "authenticate" => Some(encrypted(false)),
        "true" => Some(vec![("encrypt", "true".to_owned())]),
        _ => None,
    }
}

fn login_method(authentication: &str) -> Option<&'static str> {
    // node-mssql and DBHub put "azure-" before the names that Microsoft's drivers use.
    match authentication
        .strip_prefix("azure")
        .unwrap_or(authentication)
    {
        "sqlpassword" | "default" => Some("sql"),
        "ntlm" => Some("windows"),
        "activedirectorydefault" => Some("azure-default"),
        "activedirectoryazcli" | "activedirectoryaccesstoken" => Some("azure-cli"),
        "activedirectoryinteractive" | "activedirectorydevicecodeflow" => Some("interactive"),
        "activedirectorymanagedidentity"
        | "activedirectorymsi"
        | "activedirectorymsivm"
        | "activedirectorymsiappservice" => Some("managed-identity"),
        "activedirectoryworkloadidentity" => Some("workload-identity"),
        "activedirectoryserviceprincipal" | "activedirectoryserviceprincipalsecret" => {
            Some("service-principal")
        }
        _ => None,
    }
}

/// `host` and `instanceName=SALES` become `host\SALES`.
fn join_instance_to_host(values: &mut Values) -> Result<()> {
    let Some(instance) = values.shift_remove("instance") else {
        return Ok(());
    };
    let Some(host) = values.shift_remove("host") else {
        return Err(Error::invalid(
            format!("{} has no server beside it.", origin_of(&instance)),
            "Name the server.",
        ));
    };
    let address = host.to_string();
    let has_port = address
        .rsplit_once([',', ':'])
        .is_some_and(|(_, port)| port.trim().parse::<u16>().is_ok());
    // A port leads to the instance by itself, and an instance in the server's name wins over the
    // key.
    let joined = if has_port || address.contains('\\') {
        address
    } else {
        format!("{address}\\{instance}")
    };
    insert(values, "host", origin_of(&host).to_owned(), joined)
}

/// `domain=CORP` and `user=me` become `CORP\me`, which implies a Windows login.
fn join_domain_to_user(values: &mut Values) -> Result<()> {
    let Some(domain) = values.shift_remove("domain") else {
        return Ok(());
    };
    let Some(user) = values.shift_remove("user") else {
        let hint =
            r"Add the user to the string, or remove the domain and set MSSQL_USER to DOMAIN\user.";
        return Err(Error::invalid(
            format!("{} has no user beside it.", origin_of(&domain)),
            hint,
        ));
    };
    let name = user.to_string();
    let joined = if name.contains('\\') {
        name
    } else {
        format!("{domain}\\{name}")
    };
    insert(values, "user", origin_of(&user).to_owned(), joined)
}
