//! Migrations against the scripted server, for what no engine here shows.

use serde_json::json;

use crate::support::assert_has;
use crate::support::tokens::error;
use crate::support::writes::{serving, writer};

#[tokio::test]
async fn a_deadlock_on_a_new_type_says_to_send_the_type_first() {
    let server = serving(|_| error(1_205, "Transaction was deadlocked. Rerun the transaction."));
    let (mcp, _audited) = writer(&server).await;
    for (rest, is_to_blame) in [("DECLARE @ids dbo.[Ids]", true), ("DECLARE @id int", false)] {
        let statement = format!("CREATE TYPE dbo.Ids AS TABLE (id int)\nGO\n{rest}");
        for way in ["confirmed", "rehearse"] {
            let reply = mcp
                .call("execute_ddl", json!({"statement": statement, way: true}))
                .await;
            assert_has(&reply, json!({"number": 1_205}));
            let hint = reply["hint"].as_str().unwrap();
            assert_eq!(
                hint.contains("CREATE TYPE dbo.Ids first"),
                is_to_blame,
                "{hint}"
            );
        }
    }
}
