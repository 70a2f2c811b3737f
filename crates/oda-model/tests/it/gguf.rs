//! Downloading a model, and the life of the server that Oda starts on it.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use oda_model::Providers;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::chat::{Chat, environment, providers};
use crate::server::{Answer, Server};

const WEIGHTS: &str = "0123456789";
const SHA256: &str = "84d89877f0d4041efb6bf91a16f0248f2fd573e6af05c19f96bedb9f882f7882";
/// Ends at once, and says what it was given.
const TELLS: &str = r#"echo "loaded $(cat "$2") from ${2##*/}" >&2; exit 1"#;

/// Another process writes the script: a file that this one had open could be busy in a fork made by another test.
pub fn install(folder: &Path, name: &str, script: &str) {
    let write = r#"printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0""#;
    assert!(
        Command::new("sh")
            .args(["-c", write])
            .arg(folder.join(name))
            .arg(script)
            .status()
            .expect("sh")
            .success()
    );
}

fn computer(folder: &Path, hub: &str) -> Providers {
    providers(
        json!({}),
        folder,
        environment(
            &[("PATH", &folder.to_string_lossy()), ("HF_ENDPOINT", hub)],
            &[],
        ),
    )
}

async fn hub(repository: &str, paths: &[&str]) -> Server {
    let files: Value = paths
        .iter()
        .map(|path| json!({"path": path, "size": 10, "lfs": {"oid": SHA256}}))
        .collect();
    let server = Server::start().await;
    server.route(
        &format!("/api/models/{repository}/tree/main"),
        Answer::json(files),
    );
    server
}

async fn failure(providers: &Providers, name: &str) -> String {
    providers
        .model(Some(name), &|_| {})
        .await
        .expect_err("the stand-in for llama-server ends")
        .message
}

async fn until<T>(mut condition: impl FnMut() -> Option<T>) -> T {
    for _ in 0..3000 {
        if let Some(value) = condition() {
            return value;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("timed out")
}

fn is_alive(pid: &str) -> bool {
    let state = Command::new("ps")
        .args(["-o", "stat=", "-p", pid.trim()])
        .output()
        .expect("ps")
        .stdout;
    state
        .trim_ascii()
        .first()
        .is_some_and(|state| *state != b'Z')
}

async fn started(folder: &Path) -> String {
    let pid = || {
        std::fs::read_to_string(folder.join("llama-server.pid"))
            .ok()
            .filter(|pid| pid.ends_with('\n'))
    };
    until(|| pid().filter(|pid| is_alive(pid))).await
}

#[tokio::test]
async fn with_only_llama_server_the_default_model_is_fetched_from_where_it_broke_off_and_only_once()
{
    let folder = TempDir::new().unwrap();
    let repository = "unsloth/Qwen3.5-4B-GGUF";
    install(folder.path(), "llama-server", TELLS);
    let hub = hub(
        repository,
        &[
            "README.md",
            "mmproj-Q4_K_M.gguf",
            "m-Q8_0.gguf",
            "m-Q4_K_M.gguf",
        ],
    )
    .await;
    hub.route(
        &format!("/{repository}/resolve/main/m-Q4_K_M.gguf"),
        Answer::new(302, "").header("location", "/cdn"),
    );
    hub.route("/cdn", Answer::new(200, &WEIGHTS[..4]))
        .route("/cdn", Answer::new(206, &WEIGHTS[4..]));
    let providers = computer(folder.path(), &hub.origin);
    let told = Mutex::new(Vec::new());
    let attempt = async || {
        providers
            .model(None, &|line| told.lock().unwrap().push(line))
            .await
            .unwrap_err()
            .message
    };

    assert!(attempt().await.contains("broke off"));
    assert!(
        attempt()
            .await
            .contains("loaded 0123456789 from m-Q4_K_M.gguf")
    );
    assert_eq!(hub.last().headers["range"], "bytes=4-");
    assert!(
        [": 0%", ": 40%", ": 100%"].iter().all(|end| told
            .lock()
            .unwrap()
            .iter()
            .any(|line| line.ends_with(end)))
    );
    let requests = hub.seen().len();
    assert!(attempt().await.contains("loaded 0123456789"));
    assert_eq!(hub.seen().len(), requests);
}

#[tokio::test]
async fn a_wrong_file_is_deleted_and_a_server_without_ranges_starts_over() {
    let folder = TempDir::new().unwrap();
    let hub = hub("o/r", &["m.gguf"]).await;
    install(folder.path(), "llama-server", TELLS);
    let providers = computer(folder.path(), &hub.origin);
    let bodies = ["9876543210", "01234567890", "01", WEIGHTS];
    for body in bodies {
        hub.route("/o/r/resolve/main/m.gguf", Answer::new(200, body));
    }
    for words in [
        "was deleted",
        "was deleted",
        "broke off",
        "loaded 0123456789 from",
    ] {
        let message = failure(&providers, "gguf/o/r").await;
        assert!(message.contains(words), "{message}");
    }
}

#[tokio::test]
async fn every_part_of_the_chosen_quantisation_is_fetched_and_no_path_leaves_the_folder() {
    let parts = [
        "Q8_0/m-Q8_0-00001-of-00002.gguf",
        "Q8_0/m-Q8_0-00002-of-00002.gguf",
    ];
    let folder = TempDir::new().unwrap();
    let hub = hub(
        "o/r",
        &["m-Q4_K_M.gguf", "../Q8_0.gguf", parts[0], parts[1]],
    )
    .await;
    install(folder.path(), "llama-server", TELLS);
    for part in parts {
        hub.route(
            &format!("/o/r/resolve/main/{part}"),
            Answer::new(200, WEIGHTS),
        );
    }
    let providers = computer(folder.path(), &hub.origin);
    assert!(
        failure(&providers, "gguf/o/r:q8_0")
            .await
            .contains("from m-Q8_0-00001-of-00002.gguf")
    );
    assert!(
        folder
            .path()
            .join("models/o/r/m-Q8_0-00002-of-00002.gguf")
            .exists()
    );
    assert!(
        failure(&providers, "gguf/o/r:F16")
            .await
            .contains("no GGUF file for f16")
    );
    assert!(
        failure(&providers, "gguf/o/unknown")
            .await
            .contains("check the name")
    );
}

/// The test runs itself again as the Oda that is killed.
#[tokio::test]
async fn the_server_ends_when_its_start_is_stopped_and_when_oda_is_killed() {
    let start = async |folder: &Path| {
        failure(
            &computer(folder, ""),
            &format!("gguf/{}/m.gguf", folder.display()),
        )
        .await
    };
    if let Some(folder) = std::env::var_os("ODA_TEST_INNER") {
        panic!("{}", start(Path::new(&folder)).await);
    }
    let folder = TempDir::new().unwrap();
    install(
        folder.path(),
        "llama-server",
        r#"trap '' TERM; echo $$ >"$0.pid"; exec sleep 60"#,
    );
    std::fs::write(folder.path().join("m.gguf"), WEIGHTS).unwrap();
    let pid = tokio::select! {
        pid = started(folder.path()) => pid,
        message = start(folder.path()) => panic!("{message}"),
    };
    until(|| (!is_alive(&pid)).then_some(())).await;

    let mut oda = Command::new(std::env::current_exe().unwrap());
    oda.arg("the_server_ends_when")
        .env("ODA_TEST_INNER", folder.path())
        .stdout(Stdio::null());
    let mut oda = oda.spawn().unwrap();
    let pid = started(folder.path()).await;
    oda.kill().unwrap();
    oda.wait().unwrap();
    until(|| (!is_alive(&pid)).then_some(())).await;
}

#[tokio::test]
#[ignore = "needs ODA_TEST_LLAMA_SERVER, the program, and ODA_TEST_GGUF, a model that calls tools"]
async fn a_real_llama_server_is_started_asked_revived_and_ended() {
    let [program, file] =
        ["ODA_TEST_LLAMA_SERVER", "ODA_TEST_GGUF"].map(|name| std::env::var(name).expect(name));
    let folder = TempDir::new().unwrap();
    install(
        folder.path(),
        "llama-server",
        &format!(r#"echo $$ >"$0.pid"; exec '{program}' "$@""#),
    );
    let sections = json!({"gguf": {"server_args": ["--temp", "0", "-n", "200", "-t", "1"]}});
    let providers = providers(
        sections,
        folder.path(),
        environment(&[("PATH", folder.path().to_str().unwrap())], &[]),
    );
    let model = providers
        .model(Some(&format!("gguf/{file}")), &|_| {})
        .await
        .unwrap();
    assert!(
        model.info().window.is_some_and(|window| window <= 32_768),
        "{model:?}"
    );
    let mut chat = Chat::with(model, "Run: touch a.txt");
    assert!(
        chat.send().await.unwrap().reply.calls[0]
            .arguments
            .contains("touch a.txt")
    );

    let pid = started(folder.path()).await;
    assert!(
        Command::new("kill")
            .args(["-KILL", pid.trim()])
            .status()
            .unwrap()
            .success()
    );
    until(|| (!is_alive(&pid)).then_some(())).await;
    assert!(
        chat.send().await.unwrap().reply.calls[0]
            .arguments
            .contains("touch a.txt")
    );

    let pid = started(folder.path()).await;
    drop((chat, providers));
    until(|| (!is_alive(&pid)).then_some(())).await;
}

#[tokio::test]
async fn a_name_means_the_same_file_whatever_was_downloaded_before() {
    let files = ["m-BF16.gguf", "m-Q8_0.gguf", "m-Q4_0.gguf"];
    let folder = TempDir::new().unwrap();
    let hub = hub("o/r", &files).await;
    install(folder.path(), "llama-server", TELLS);
    for file in files {
        hub.route(
            &format!("/o/r/resolve/main/{file}"),
            Answer::new(200, WEIGHTS),
        );
    }
    let providers = computer(folder.path(), &hub.origin);
    for (tag, words) in [
        (":BF16", files[0]),
        (":F16", "no GGUF file for f16"),
        (":Q8_0", files[1]),
        ("", files[2]),
    ] {
        let message = failure(&providers, &format!("gguf/o/r{tag}")).await;
        assert!(message.contains(words), "{message}");
    }
    let requests = hub.seen().len();
    assert!(
        failure(&providers, "gguf/o/r").await.contains(files[2]) && hub.seen().len() == requests
    );
    let listed = providers
        .list()
        .await
        .into_iter()
        .find(|listing| listing.provider == "gguf")
        .unwrap();
    assert_eq!(listed.models[1..], ["o/r:BF16", "o/r", "o/r:Q8_0"]);
}

#[tokio::test]
async fn a_server_that_nobody_uses_makes_room_for_the_next_even_if_it_was_found_without_a_name() {
    let folder = TempDir::new().unwrap();
    let serve = r#"echo $$ >"$0.pid"; for port; do :; done; exec python3 -m http.server -b 127.0.0.1 -d "${0%/*}" $port"#;
    install(folder.path(), "llama-server", serve);
    std::fs::write(folder.path().join("health"), "{}").unwrap();
    let downloads = folder.path().join("models/unsloth/Qwen3.5-4B-GGUF");
    std::fs::create_dir_all(&downloads).unwrap();
    for file in ["m-Q4_K_M.gguf", "m-Q8_0.gguf"] {
        std::fs::write(downloads.join(file), WEIGHTS).unwrap();
    }
    let providers = computer(folder.path(), "");
    let name = providers.model(None, &|_| {}).await.unwrap().info().name;
    let first = started(folder.path()).await;
    providers
        .model(Some(&format!("{name}:Q8_0")), &|_| {})
        .await
        .unwrap();
    until(|| (!is_alive(&first)).then_some(())).await;
}
