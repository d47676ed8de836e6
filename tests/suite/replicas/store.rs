//! A Redis that is full, demoted, split or out of reach.

use std::time::Duration;

use futures_util::FutureExt;
use mssql_mcp::call::{Handle, HandleKey, HandleKind};
use mssql_mcp::identity::Caller;
use serde_json::json;

use super::repeating;
use crate::support::client::{Mcp, Settings};
use crate::support::proxy::Proxy;
use crate::support::redis::{Redis, free_port};
use crate::support::server::Server;
use crate::support::writes::{Audited, update};
use crate::support::{assert_mentions, eventually};

fn sharing(server: &Server, port: u16) -> Settings {
    server
        .settings()
        .with("MSSQL_STATE_URL", format!("redis://127.0.0.1:{port}"))
        .with("MSSQL_CACHE_TTL", 600)
}

fn handle(bytes: usize) -> Handle {
    Handle::whole("x".repeat(bytes), Duration::from_secs(600))
}

fn key(user: &str, kind: HandleKind) -> HandleKey {
    HandleKey::new(&Caller::named(user), kind)
}

async fn is_cached(mcp: &Mcp) -> bool {
    mcp.query("SELECT 1").await["cached_seconds"].is_number()
}

/// A busy machine can make Redis too slow for one lookup.
async fn fill_cache(mcp: &Mcp) {
    for _ in 0..20 {
        if is_cached(mcp).await {
            return;
        }
    }
    panic!("no result is cached");
}

/// Commits a write that needs no token, and so no Redis, in another process.
async fn start_writer(server: &Server, port: u16) -> (Mcp, Audited) {
    let audited = Audited::of(server);
    let settings = audited
        .settings
        .clone()
        .with("MSSQL_STATE_URL", format!("redis://127.0.0.1:{port}"));
    let mcp = settings
        .with("MSSQL_REQUIRE_WRITE_PREVIEW", false)
        .start()
        .await;
    let mut write = update();
    write["confirmed"] = true.into();
    let reply = mcp.call("execute_write", write).await;
    assert_eq!(reply["committed"], true, "{reply}");
    (mcp, audited)
}

fn demote(redis: &Redis) {
    redis.run::<()>(&format!("REPLICAOF 127.0.0.1 {}", free_port()));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn pages_and_plans_never_push_out_an_undo_record_or_a_token() {
    let redis = Redis::start(&["--maxmemory", "16mb", "--maxmemory-policy", "volatile-lru"]).await;
    let service = sharing(&repeating(), redis.port).service(mssql_mcp::tools::all());
    let cache = &service.runtime.cache;
    let promised = [key("ann", HandleKind::Undo), key("ann", HandleKind::Token)];
    for key in &promised {
        cache.put(key, handle(100)).await.unwrap();
    }
    let too_large = cache
        .put(&key("bob", HandleKind::Pages), handle(20 << 20))
        .await;
    assert_mentions(
        &json!(too_large.unwrap_err().to_string()),
        "there is room for 2097152",
    );
    for kind in [HandleKind::Plan, HandleKind::Pages].repeat(20) {
        let newest = key("bob", kind);
        cache.put(&newest, handle(1 << 20)).await.unwrap();
        assert!(cache.get(&newest, Handle::WHOLE).await.unwrap().is_some());
    }
    let mut refusals = 0;
    for number in 0..20 {
        let pages = key(&format!("user {number}"), HandleKind::Pages);
        refusals += usize::from(cache.put(&pages, handle(1 << 20)).await.is_err());
    }
    assert!(refusals > 0);
    for key in &promised {
        assert!(cache.get(key, Handle::WHOLE).await.unwrap().is_some());
    }
    assert!(redis.run::<String>("INFO stats").contains("evicted_keys:0"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_demoted_primary_is_named_and_its_connection_is_made_anew() {
    let redis = Redis::start(&[]).await;
    let proxy = Proxy::to(redis.port);
    let service = sharing(&repeating(), proxy.port).service(mssql_mcp::tools::all());
    let put = async || {
        service
            .runtime
            .cache
            .put(&key("ann", HandleKind::Token), handle(1))
            .await
    };
    put().await.unwrap();
    demote(&redis);
    assert_mentions(
        &json!(put().await.unwrap_err().to_string()),
        "read-only replica",
    );
    assert_eq!(proxy.accepted(), 2);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_check_refuses_a_redis_that_answers_and_could_not_keep_a_handle() {
    let server = repeating();
    let check = async |redis: &Redis| {
        let service = sharing(&server, redis.port).service(mssql_mcp::tools::all());
        json!(
            service
                .runtime
                .cache
                .check()
                .await
                .err()
                .map(|error| error.to_string())
        )
    };
    let redis = Redis::start(&[]).await;
    assert_eq!(check(&redis).await, json!(null));
    redis.run::<()>("ACL SETUSER default -@dangerous +config +replicaof");
    assert_eq!(check(&redis).await, json!(null));
    redis.run::<()>("CONFIG SET maxmemory 1");
    assert_mentions(&check(&redis).await, "is full");
    redis.run::<()>("CONFIG SET maxmemory 0");
    demote(&redis);
    assert_mentions(&check(&redis).await, "read-only replica");

    // The first node owns all slots but one, and so nearly any key that is tried.
    let [bus, other_bus] = [free_port(), free_port()].map(|port| port.to_string());
    let first = Redis::start(&["--cluster-enabled", "yes", "--cluster-port", &bus]).await;
    let second = Redis::start(&["--cluster-enabled", "yes", "--cluster-port", &other_bus]).await;
    assert_mentions(&check(&first).await, "cluster");
    first.run::<()>("CLUSTER ADDSLOTSRANGE 1 16383");
    second.run::<()>("CLUSTER ADDSLOTS 0");
    first.run::<()>(&format!(
        "CLUSTER MEET 127.0.0.1 {} {other_bus}",
        second.port
    ));
    eventually("the cluster", || {
        first
            .run::<String>("CLUSTER INFO")
            .contains("cluster_state:ok")
    })
    .await;
    assert_mentions(&check(&first).await, "cluster");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_full_redis_still_tells_of_each_write() {
    let (server, redis) = (repeating(), Redis::start(&[]).await);
    let reader = sharing(&server, redis.port).start().await;
    fill_cache(&reader).await;
    redis.run::<()>("CONFIG SET maxmemory 1");
    for _ in 0..2 {
        start_writer(&server, redis.port).await;
        assert!(!is_cached(&reader).await);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_write_during_an_outage_is_announced_after_it() {
    let (server, redis) = (repeating(), Redis::start(&[]).await);
    let reader = sharing(&server, redis.port).start().await;
    fill_cache(&reader).await;
    let marks = || redis.run::<Vec<String>>("MGET mssql-mcp:1:rows mssql-mcp:1:schema");
    let before = marks();

    let proxy = Proxy::down(([127, 0, 0, 1], redis.port).into());
    let _writer = start_writer(&server, proxy.port).await;
    proxy.bring_up();
    eventually("the announcement", || marks() != before).await;
    assert!(!is_cached(&reader).await);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn only_the_first_call_waits_for_a_frozen_redis() {
    let redis = Redis::start(&[]).await;
    let service = sharing(&repeating(), redis.port).service(mssql_mcp::tools::all());
    let token = key("ann", HandleKind::Token);
    let get = || service.runtime.cache.get(&token, Handle::WHOLE);
    get().await.unwrap();

    redis.run::<()>("CLIENT PAUSE 600000");
    assert!(get().await.is_err());
    crate::support::skip_ahead(60).await;
    assert!(matches!(get().now_or_never(), Some(Err(_))));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_result_is_shared_only_where_the_server_sees_the_same_login() {
    let (redis, server) = (Redis::start(&[]).await, Server::echoing());
    let settings = server
        .settings()
        .with("MSSQL_STATE_URL", redis.url())
        .with("MSSQL_CACHE_TTL", 600);
    fill_cache(&settings.start().await).await;
    assert!(is_cached(&settings.start().await).await);
    assert!(
        !is_cached(
            &settings
                .clone()
                .with("MSSQL_LANGUAGE", "German")
                .start()
                .await
        )
        .await
    );
    server.naming_login("another");
    assert!(!is_cached(&settings.start().await).await);
}
