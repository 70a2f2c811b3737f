//! MCP servers, also slow and dead ones.

use oda_core::Permissions::{self, Full, ReadOnly, Workspace};
use oda_core::ToolResult;
use oda_tools::McpConfig;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::chat::*;

fn command(words: &[&str]) -> McpConfig {
    McpConfig {
        command: Some(words[0].into()),
        args: words[1..].iter().map(|&word| word.into()).collect(),
        ..Default::default()
    }
}

fn scripted() -> McpConfig {
    command(&["python3", "-c", include_str!("mcp_server.py"), "."])
}

/// The address of a server that closes each connection, after it has told of it.
fn hanging_up() -> (String, std::sync::mpsc::Receiver<()>) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a free port");
    let url = format!("http://{}", listener.local_addr().expect("an address"));
    let (tell, calls) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for _connection in listener.incoming() {
            let _ = tell.send(());
        }
    });
    (url, calls)
}

async fn served(permissions: Permissions, trusted: bool) -> Chat {
    let config = McpConfig {
        trusted,
        ..scripted()
    };
    let chat = Chat::with(permissions, |options| {
        options.mcp = [("t".into(), config)].into()
    });
    assert_eq!(chat.tools.prepare(permissions).await.notices, []);
    chat
}

#[tokio::test]
async fn a_servers_tools_get_names_that_every_provider_takes() {
    let chat = served(Full, false).await;
    let names: Vec<String> = chat
        .tools
        .prepare(Full)
        .await
        .tools
        .into_iter()
        .filter(|tool| tool.name.contains("__"))
        .map(|tool| tool.name)
        .collect();
    assert_eq!(names[..4], ["t__die", "t__echo", "t__fail", "t__hang"]);
    assert!(names[4].starts_with("t__odd_name_"));
    assert_eq!(
        ok(chat.call(&names[4], json!({"text": KEY})).await),
        "[redacted]"
    );
    fails(
        chat.call("t__fail", json!({"text": "no luck"})).await,
        "no luck",
    );
    fails(chat.call("t__echo", json!([1])).await, "not valid");
    assert!(
        ok(chat
            .call("t__echo", json!({"text": "x".repeat(99_000)}))
            .await)
        .contains("$ODA_FILES/")
    );

    let chat = Chat::with(Full, |options| {
        options.mcp = [("1pass".into(), scripted())].into()
    });
    assert!(
        chat.tools.prepare(Full).await.tools[9]
            .name
            .starts_with("_1pass__die_")
    );
}

#[tokio::test]
async fn outside_full_a_call_asks_unless_the_server_is_trusted() {
    for (permissions, trusted, asks) in [
        (Workspace, false, true),
        (Workspace, true, false),
        (ReadOnly, true, true),
    ] {
        assert_eq!(
            served(permissions, trusted)
                .await
                .asks("t__echo", json!({})),
            asks
        );
    }
}

#[tokio::test]
async fn a_server_does_not_start_where_commands_could_plant_its_code() {
    let chat = served(Workspace, true).await;
    assert_eq!(
        ok(chat.call("t__where", json!({})).await),
        format!("{}/mcp {}", chat.data.display(), chat.work.display())
    );
}

#[tokio::test]
async fn a_call_that_hangs_can_be_stopped_and_times_out() {
    let (chat, cancel) = (served(Full, false).await, CancellationToken::new());
    let stop = async {
        until(|| chat.has("hanging")).await;
        cancel.cancel();
    };
    assert_eq!(
        tokio::join!(
            chat.finish(chat.preflight("t__hang", &json!({}), false), cancel.clone()),
            stop
        )
        .0,
        ToolResult::aborted()
    );

    let impatient = McpConfig {
        timeout: Some(1),
        ..scripted()
    };
    let chat = Chat::with(Full, |options| {
        options.mcp = [("t".into(), impatient)].into()
    });
    chat.tools.prepare(Full).await;
    fails(
        chat.call("t__hang", json!({})).await,
        "did not answer within 1 s",
    );
}

#[tokio::test]
async fn a_server_that_dies_is_an_error_and_is_started_again() {
    let chat = served(Full, false).await;
    fails(chat.call("t__die", json!({})).await, "last words");
    assert_eq!(
        ok(chat.call("t__echo", json!({"text": "back"})).await),
        "back"
    );
}

#[tokio::test]
async fn a_server_that_cannot_start_is_a_notice_and_leaves_no_process() {
    let silent = McpConfig {
        startup_timeout: Some(1),
        ..command(&["bash", "-c", &format!("{STUBBORN}; sleep 60")])
    };
    let url = Some(format!(" {}/hush/mcp?token=hush é", hanging_up().0));
    // Bound but not listening, so nobody else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed = socket.local_addr().unwrap();
    let servers = [
        (McpConfig::default(), "either command or url"),
        (command(&["no-such-program"]), "was not found"),
        (
            command(&["bash", "-c", "echo bad flag >&2; exit 4"]),
            "bad flag (exit code 4)",
        ),
        (
            McpConfig {
                url,
                ..Default::default()
            },
            "its connection failed: ",
        ),
        (
            McpConfig {
                url: Some(format!("http://{closed}/hush")),
                ..Default::default()
            },
            "it cannot be reached: Connection refused",
        ),
        (
            McpConfig {
                url: Some("localhost:1/mcp".into()),
                ..Default::default()
            },
            "must start with http://",
        ),
        (silent, "within 1 s"),
    ];
    let configs = servers
        .iter()
        .enumerate()
        .map(|(index, (config, _))| (index.to_string(), config.clone()));
    let chat = Chat::with(Full, |options| options.mcp = configs.collect());
    let prepared = chat.tools.prepare(Full).await;
    assert_eq!((prepared.tools.len(), prepared.notices.len()), (9, 7));
    for (notice, (_, words)) in prepared.notices.iter().zip(servers) {
        assert!(
            notice.message.contains(words) && !notice.message.contains("hush"),
            "{notice}"
        );
    }
    until(|| !chat.has("held") || !chat.is_held()).await;
}

#[tokio::test]
async fn a_servers_credentials_count_as_secrets() {
    let headers = [("Authorization".into(), "Bearer abcdefgh1234".into())].into();
    let env = [
        ("API_TOKEN".into(), "zyxwvuts9876".into()),
        ("FOLDER".into(), "/some/folder".into()),
    ]
    .into();
    let chat = Chat::with(Full, |options| {
        options.mcp = [(
            "t".into(),
            McpConfig {
                headers,
                env,
                ..Default::default()
            },
        )]
        .into()
    });
    assert_eq!(
        ok(chat
            .bash("echo abcdefgh1234 zyxwvuts9876 /some/folder")
            .await),
        "[redacted] [redacted] /some/folder\n"
    );
}

/// The test runs itself again with a proxy in its environment, and no certificates.
#[tokio::test]
async fn a_loopback_server_is_reached_without_a_proxy_or_certificates() {
    if let Ok(url) = std::env::var("SCRATCH_URL") {
        let config = McpConfig {
            url: Some(url),
            ..Default::default()
        };
        Chat::with(Full, |options| options.mcp = [("t".into(), config)].into())
            .tools
            .prepare(Full)
            .await;
        return;
    }
    let [(server, server_calls), (proxy, proxy_calls)] = [hanging_up(), hanging_up()];
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    again
        .arg("a_loopback_server_is_reached")
        .env_clear()
        .env("SCRATCH_URL", server)
        .env("HTTP_PROXY", proxy);
    assert!(
        again
            .env("SSL_CERT_FILE", "/dev/null")
            .output()
            .unwrap()
            .status
            .success()
    );
    assert!(server_calls.try_recv().is_ok() && proxy_calls.try_recv().is_err());
}

async fn odd() -> Chat {
    let config = McpConfig {
        timeout: Some(1),
        ..command(&[
            "python3",
            "-c",
            include_str!("odd_mcp_server.py"),
            "./starts",
        ])
    };
    let chat = Chat::with(Full, |options| options.mcp = [("o".into(), config)].into());
    chat.tools.prepare(Full).await;
    chat
}

#[tokio::test]
async fn a_server_that_needs_the_old_greeting_is_remembered_and_one_that_hangs_is_started_again() {
    let chat = odd().await;
    let starts = || chat.get("starts").len() / "start\n".len();
    assert_eq!(starts(), 2);
    fails(
        chat.call("o__bare", json!({"sleep": 100})).await,
        "did not answer",
    );
    assert_eq!(
        ok(chat
            .call("o__bare", json!({"data": {"item": "lentils"}}))
            .await),
        "1 row.\n{\"item\":\"lentils\"}"
    );
    assert_eq!(starts(), 3);
    assert_eq!(
        ok(chat
            .call("o__bare", json!({"data": {"result": "1 row."}}))
            .await),
        "1 row."
    );
}

#[tokio::test]
async fn odd_schemas_are_mended_and_a_changed_list_counts_from_the_next_turn() {
    let chat = odd().await;
    ok(chat
        .call("o__bare", json!({"add": [{"name": "new"}]}))
        .await);
    let prepared = chat.tools.prepare(Full).await;
    let schemas: Vec<_> = prepared
        .tools
        .iter()
        .filter(|tool| tool.name.starts_with("o__"))
        .map(|tool| &tool.parameters)
        .collect();
    let empty = json!({"type": "object", "properties": {}});
    let pair =
        json!({"type": "array", "items": {"anyOf": [{"type": "number"}, {"type": "string"}]}});
    assert_eq!(
        schemas,
        [
            &empty,
            &empty,
            &json!({"type": "object", "properties": {"at": pair, "any": {}}})
        ]
    );
    assert!(
        prepared.notices[0]
            .message
            .starts_with("1 tools of the MCP server \"o\" are left out")
    );
}
