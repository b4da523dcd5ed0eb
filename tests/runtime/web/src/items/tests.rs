use crate::server::{Answer, Server};

const ADD: &str = "POST /shelves/3/items";

fn item(id: i64, mischief: &str) -> String {
    format!(r#"{{"id": {id}, "mischief": "{mischief}"}}"#)
}

fn brief(answer: &Answer) -> (u16, &str) {
    (answer.status, &answer.body)
}

#[tokio::test]
async fn the_response_is_found_by_type_and_the_rest_cascades() {
    let server = Server::start().await;
    let request = format!("{ADD}?access_token=acme\nx-correlation-id: flow-1\nx-tenant: other");
    let answer = server.ask(&request, &item(1, "")).await;
    assert_eq!((brief(&answer), answer.header("x-correlation-id")), ((201, "3"), Some("flow-1")));
    let mut log = server.log().await;
    log.sort();
    assert_eq!(log, ["finally Succeeded", "hook 1 on 3", r#"message 1 flow-1 Some("acme")"#]);

    assert_eq!(brief(&server.ask("GET /items/1", "").await), (200, "1"));
    assert_eq!(server.ask("GET /items/2", "").await.status, 404);
    assert_eq!(brief(&server.ask("PUT /greeting?name=ada", "hello").await), (200, "hello ada"));
    assert_eq!(brief(&server.ask("GET ?name=ada", "").await), (200, " ada"));
    let touched = server.ask("PATCH /files/a/b", "").await;
    assert_eq!((brief(&touched), touched.header("x-path")), ((200, "touched"), Some("a/b")));
}

#[tokio::test]
async fn a_failure_gives_a_500_that_leaks_nothing_with_no_hook_and_no_message() {
    let server = Server::start().await;
    for mischief in ["doom the commit", "fail", "panic"] {
        let answer = server.ask(ADD, &item(1, mischief)).await;
        assert_eq!(brief(&answer), (500, r#"{"status":500,"title":"Internal Server Error"}"#));
        assert_eq!(answer.header("content-type"), Some("application/problem+json"));
        assert!(answer.header("x-correlation-id").is_some());
        assert_eq!(
            (server.log().await, server.items().await),
            (vec!["finally Failed".into()], vec![])
        );
    }
}

#[tokio::test]
async fn a_body_that_cannot_be_encoded_fails_the_chain() {
    let server = Server::start().await;
    for request in ["POST /grid", "POST /grid/aliased", "POST /grid/replied"] {
        let answer = server.ask(request, "").await;
        assert_eq!(brief(&answer), (500, r#"{"status":500,"title":"Internal Server Error"}"#));
        assert_eq!(server.log().await, [""; 0]);
    }
}

#[tokio::test]
async fn an_error_that_is_a_response_rolls_back() {
    let server = Server::start().await;
    server.ask(ADD, &item(1, "")).await;
    assert_eq!(server.ask("DELETE /items/1", "").await.status, 401);
    assert_eq!(brief(&server.ask("DELETE /items/1\nx-user: guest", "").await), (418, "refused"));
    assert_eq!(server.items().await, [1]);
    assert_eq!(brief(&server.ask("DELETE /items/1\nx-user: admin", "").await), (204, ""));
    assert_eq!(server.items().await, [0; 0]);
    assert_eq!(server.ask("PATCH /files/a..b", "").await.status, 410);
}

#[tokio::test]
async fn a_failed_hook_does_not_change_the_response() {
    let server = Server::start().await;
    assert_eq!(brief(&server.ask(ADD, &item(1, "fail late")).await), (201, "3"));
    assert!(server.log().await.contains(&"finally FailedAfterCommit".into()));
}

#[tokio::test]
async fn a_before_hook_breaks_with_a_response_on_every_endpoint() {
    let server = Server::start().await;
    for request in [ADD, "GET /items/1"] {
        assert_eq!(
            brief(&server.ask(&format!("{request}\nx-banned: 1"), &item(1, "")).await),
            (403, "banned")
        );
    }
    assert_eq!(server.ask(ADD, &item(-1, "")).await.status, 400);
    assert_eq!(server.log().await, ["finally Stopped"; 2]);
}

#[tokio::test]
async fn a_client_that_leaves_cannot_part_a_commit_from_its_hooks() {
    let server = Server::start().await;
    for (id, point) in [(1, "inserted"), (2, "committed")] {
        server.trace.hold(point);
        let socket = server.open(ADD, &item(id, "")).await;
        server.trace.until(point, 1).await;
        if point == "inserted" {
            assert!(socket.try_read(&mut [0]).is_err(), "a response came ahead of the commit");
        }
        drop(socket);
        server.until_no_request_is_open().await;
        server.trace.release(point);
        let log = server.log().await;
        assert!(log.contains(&format!("hook {id} on 3")) && log.len() == 4, "{log:?}");
    }
    assert_eq!(server.items().await, [1, 2]);
}

#[tokio::test]
async fn a_bad_request_runs_no_step() {
    let server = Server::start().await;
    let long = item(1, &"x".repeat(2000));
    let too_long = format!("{ADD}\nx-correlation-id: {}", "x".repeat(129));
    let requests = [
        (ADD, "{", 400),
        (ADD, r#"{"id": "one"}"#, 422),
        (ADD, &long, 413),
        ("POST /shelves/top/items", r#"{"id": 1}"#, 400),
        (&too_long, r#"{"id": 1}"#, 400),
    ];
    for (request, body, status) in requests {
        assert_eq!(server.ask(request, body).await.status, status, "{request}");
    }
    // A body that is cut off.
    drop(server.open(&format!("{ADD}\ntransfer-encoding: chunked"), "9\r\n{").await);
    assert_eq!(server.log().await, [""; 0]);

    server.app.shutdown().await.unwrap();
    assert_eq!(server.ask(ADD, &item(1, "")).await.status, 503);
}

#[tokio::test]
async fn a_failure_never_looks_like_a_success() {
    let server = Server::start().await;
    assert_eq!(brief(&server.ask("GET /bytes/plain", "").await), (200, "plain"));
    for request in ["GET /bytes/secret", "GET /odd", "PATCH /files/no%0Aheader"] {
        let answer = server.ask(request, "").await;
        assert_eq!(brief(&answer), (500, r#"{"status":500,"title":"Internal Server Error"}"#));
    }
}

#[tokio::test]
async fn an_extractor_that_only_a_hook_borrows_is_extracted() {
    let server = Server::start().await;
    assert_eq!(server.ask("POST /restock", "").await.status, 401);
    let answer = server.ask("POST /restock\nx-user: ada\nx-correlation-id: flow", "").await;
    assert_eq!(brief(&answer), (200, "restocking"));
    assert_eq!(server.log().await, ["message 9 flow None"]);
}
