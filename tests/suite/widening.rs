//! Which changes of settings wait for a person, and what a role leaves of a connection.

use mssql_mcp::config::{Access, Change, Mask, Role, Settings};
use serde_json::json;

use crate::support::client;
use crate::support::team::{TeamFile, load};

const SERVER: &str = "host = 'a'\nuser = 'u'\npassword = 'p'\n";
const QUERY: &str = "[queries.q]\ndescription = 'd'\nsql = 'SELECT 1'";
const OTHER: &str = "[connections.b]\nhost = 'b'\nuser = 'u'\npassword = 'p'";

fn settings(text: &str) -> Settings {
    load(&format!("{SERVER}{text}"), &client::Settings::default()).unwrap()
}

fn only_query(limit: &str) -> String {
    let query = QUERY.replace("SELECT 1", "SELECT @n");
    format!("tools = ['queries']\n{query}\nparameters.n = {{ type = 'int', {limit} }}")
}

fn change(old: &str, new: &str) -> Change {
    Change::between(&settings(old), &settings(new))
}

#[test]
fn what_widens_waits_and_its_reverse_does_not() {
    for (narrow, wide) in [
        ("", "access_mode = 'dml'"),
        ("", OTHER),
        ("", "max_write_rows = 101"),
        ("", "max_confirmed_rows = 500"),
        ("", "require_write_preview = false"),
        ("", "lock_connection = false"),
        ("", "files_dir = 'out'"),
        ("", "request_timeout = 60"),
        ("", "max_memory = '1GB'"),
        ("", "allowed_procedures = ['dbo.p']"),
        (
            "allowed_procedures = ['dbo.p']",
            "allowed_procedures = ['dbo.*']",
        ),
        ("databases = ['x']", "databases = ['x', 'y']"),
        ("databases = ['x']", ""),
        ("deny_tables = ['t']", ""),
        ("allowed_tables = ['t']", "allowed_tables = ['t', 'u']"),
        ("allowed_tables = ['t']", ""),
        ("allowed_tables = ['dbo.t']", "allowed_tables = ['dbo.*']"),
        (&only_query("max = 1"), &only_query("max = 50")),
        (
            "mask_columns = ['Email', 'Phone:last4']",
            "mask_columns = ['Email']",
        ),
        (
            "mask_columns = ['Email:null']",
            "mask_columns = ['Email:domain']",
        ),
        ("mask_classified = true", ""),
        ("", "mask_lookup = ['Email']"),
        ("mask_lookup = ['t.Email']", "mask_lookup = ['Email']"),
        ("audit_reads = true", ""),
        ("tools = ['queries']", "tools = ['queries', 'mssql_query']"),
        ("tools = ['mssql_query']", ""),
        (
            "tools = ['queries']",
            &format!("tools = ['queries']\n{QUERY}"),
        ),
        (
            "[roles.r]\ntools = ['queries']",
            &format!("[roles.r]\ntools = ['queries']\n{QUERY}"),
        ),
        ("[roles.r]\naccess_mode = 'readonly'", "[roles.r]"),
        ("[roles.r]\nmask_columns = ['Email']", "[roles.r]"),
        ("[roles.r]", ""),
    ] {
        let widened = change(narrow, wide);
        assert!(!widened.widening.is_empty(), "{wide}");
        assert!(!widened.widening.concat().contains("not known"), "{wide}");
        let again = Change::between(&settings(narrow), &widened.safe);
        assert_eq!(again.widening, [""; 0], "what is safe of {wide}");
        assert_eq!(change(wide, narrow).widening, [""; 0], "{narrow}");
    }
}

#[test]
fn some_changes_wait_in_both_directions() {
    for (one, other) in [
        ("", "port = 1434"),
        ("database = 'x'", "database = 'y'"),
        ("", "trust_server_certificate = true"),
        ("", "proxy = 'ssh://jump'"),
        ("", "audit_log = 'a'"),
        ("files_dir = 'a'", "files_dir = 'b'"),
        (
            "mask_columns = ['Email']",
            "mask_columns = ['Email', 't.Email:domain']",
        ),
        (
            "mask_classified = true",
            "mask_classified = true\nmask_columns = ['Card:last4']",
        ),
        ("[roles.r]\n[roles.s]", "[roles.s]\n[roles.r]"),
        (
            "[roles.r]\nclaim = 'g'\nvalue = 'a'",
            "[roles.r]\nclaim = 'g'\nvalue = 'b'",
        ),
    ] {
        assert!(!change(one, other).widening.is_empty(), "{other}");
        assert!(!change(other, one).widening.is_empty(), "{one}");
    }
    for setting in ["token_command", "user = 'u'\npassword_command"] {
        let command = |program: &str| {
            let text = format!("host = 'a'\n{setting} = ['{program}']");
            load(&text, &client::Settings::default()).unwrap()
        };
        let changed = Change::between(&command("az"), &command("evil"));
        assert_eq!(changed.safe, command("az"));
        assert!(changed.widening.concat().contains("evil"));
    }
}

#[test]
fn words_and_a_query_that_gives_nothing_new_apply_at_once() {
    let words = "instructions = 'i'\ndescription = 'd'\n[glossary]\na = 'b'\n[notes]\nt = 'n'";
    assert_eq!(change("", words).widening, [""; 0]);
    assert_eq!(change("", QUERY).widening, [""; 0]);
    let only = format!("tools = ['queries']\n{QUERY}");
    assert_eq!(
        change(&only, &format!("\n{}", only.replace("'d'", "'e'"))).widening,
        [""; 0]
    );
}

#[test]
fn the_narrowing_part_of_a_mixed_change_applies() {
    let Change { safe, .. } = change(
        "mask_columns = ['Email']\ndatabases = ['x', 'y']",
        "mask_columns = ['Phone']\ndatabases = ['y', 'z']\naccess_mode = 'full'",
    );
    let connection = &safe.connections[0];
    let is_masked = |column| {
        connection
            .policy
            .privacy
            .mask_of("dbo", "t", column)
            .is_some()
    };
    assert!(is_masked("Email") && is_masked("Phone"));
    assert_eq!(connection.policy.access, Access::ReadOnly);
    assert_eq!(connection.policy.databases, Some(vec!["y".to_owned()]));
    assert_eq!(connection.database.as_deref(), Some("y"));
}

#[test]
fn someone_taken_off_a_role_does_not_fall_to_a_wider_one() {
    let roles = |values: &str| {
        format!(
            "[roles.junior]\nclaim = 'sub'\nvalue = {values}\n[roles.all]\nclaim = 'org.id'\nvalue = 'x'"
        )
    };
    let Change { safe, .. } = change(&roles("['ann', 'bob']"), &roles("['ann']"));
    let role_of = |user| {
        let claims = json!({"sub": user, "org": {"id": "x"}});
        Role::choose(&safe.roles, &claims)
            .ok()
            .map(|role| role.name.as_str())
    };
    assert_eq!(
        ["ann", "bob", "cy"].map(role_of),
        [Some("junior"), None, Some("all")]
    );
}

#[test]
fn a_role_never_widens() {
    let all = settings(
        "mask_columns = ['Card:null', 'dbo.t.Email:domain', 'Born:year']\ndatabases = ['x']\n\
         [roles.r]\naccess_mode = 'full'\nmax_write_rows = 5000\ndatabases = ['x', 'y']\n\
         mask_columns = ['dbo.t.Card:last4', 'Email:null', 'Born:year', 'Name']",
    );
    let narrowed = all.for_role(all.roles.first());
    let policy = &narrowed.connections[0].policy;
    assert_eq!(
        (policy.access, policy.max_write_rows),
        (Access::ReadOnly, 100)
    );
    assert!(!policy.allows_database("y"));
    let mask = |column| policy.privacy.mask_of("dbo", "t", column).unwrap().1;
    let masks = ["Card", "Email", "Born", "Name"].map(mask);
    assert_eq!(masks, [Mask::Null, Mask::Null, Mask::Year, Mask::Token]);
    assert!(all.for_role(None).connections.is_empty());
}

#[test]
fn no_lookup_lifts_a_roles_mask() {
    let all = settings(
        "mask_columns = ['Email', 'Phone']\nmask_lookup = ['Email', 'Phone']\n\
         [roles.r]\nmask_columns = ['t.Email']",
    );
    let is_barred = |settings: &Settings, column| {
        let lookups = &settings.connections[0].policy.privacy.lookups;
        lookups.is_barred(["dbo", "t", column], false)
    };
    let narrowed = all.for_role(all.roles.first());
    assert!(is_barred(&narrowed, "Email"));
    assert!(!is_barred(&narrowed, "Phone") && !is_barred(&all, "Email"));
}

#[test]
fn the_person_is_told_that_a_new_connection_lifts_a_rule() {
    let rule = "deny_tables = ['t']";
    let told = change(rule, &format!("{rule}\n{OTHER}\ndeny_tables = []")).widening;
    assert!(
        told.concat()
            .contains("connection b: the privacy rules allow more")
    );
}

#[test]
fn a_role_does_not_move_a_query_to_another_database() {
    let all = settings(&format!(
        "database = 'x'\n{QUERY}\n[roles.r]\ndatabases = ['y']"
    ));
    assert!(all.for_role(all.roles.first()).queries.is_empty());
}

#[test]
fn a_file_cannot_say_that_it_is_trusted() {
    let none = client::Settings::default();
    assert!(
        load("reload = 'all'", &none)
            .unwrap_err()
            .message
            .contains("in a file")
    );
    let file = TeamFile::of("MSSQL_RELOAD=all");
    let from_env_file = none.with("ENV_FILE", file.path.display()).load();
    assert!(from_env_file.unwrap_err().message.contains("in a file"));
}
