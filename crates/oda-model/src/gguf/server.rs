//! A `llama-server` on a loopback port, which ends when this value is dropped or Oda dies.

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use oda_core::{Code, ModelErrorKind, Refusal};
use reqwest::{Method, Url};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, Command};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::ProviderConfig;
use crate::fault::Fault;
use crate::http::{Endpoint, fetch_json};

/// A model's full window can take more memory than its weights.
const DEFAULT_WINDOW: u64 = 32_768;
const START_TIMEOUT: Duration = Duration::from_secs(600);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const LOG_TAIL_BYTES: usize = 800;

/// Runs the server beside a watcher, which kills the process group when stdin closes. Only Oda holds the other end of
/// stdin, so that happens when Oda drops the child or dies, even by `kill -9`.
const WATCHER_SCRIPT: &str =
    r#"exec 3<&0; (read -r _ <&3; kill -s KILL 0) 2>/dev/null & exec "$@" </dev/null 3<&-"#;

pub(crate) struct Server {
    program: PathBuf,
    arguments: Vec<OsString>,
    hidden_variables: Vec<String>,
    port: u16,
    /// Keeps web pages and other users of this computer out.
    pub key: String,
    running: Mutex<Option<Child>>,
}

fn not_started(cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(
        Code::ModelFailed,
        format!("llama-server could not be started: {cause}"),
    )
}

impl Server {
    pub fn new(
        program: PathBuf,
        file: &Path,
        config: &ProviderConfig,
        hidden_variables: Vec<String>,
    ) -> Result<Self, Refusal> {
        let free =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
        let port = free.map_err(not_started)?.port();
        let random = ring::rand::generate::<[u8; 24]>(&ring::rand::SystemRandom::new())
            .map_err(not_started)?;
        let window = config.context_window.unwrap_or(DEFAULT_WINDOW).to_string();
        let mut arguments: Vec<OsString> = vec!["--model".into(), file.into()];
        arguments.extend(["--jinja", "--ctx-size", &window].map(OsString::from));
        if let Some(server_args) = &config.server_args {
            arguments.extend(server_args.iter().map(OsString::from));
        }
        arguments.extend(["--host", "127.0.0.1", "--port", &port.to_string()].map(OsString::from));
        let key = BASE64_URL_SAFE_NO_PAD.encode(random.expose());
        Ok(Self {
            program,
            arguments,
            hidden_variables,
            port,
            key,
            running: Mutex::default(),
        })
    }

    pub fn base_url(&self) -> Result<Url, Refusal> {
        Url::parse(&format!("http://127.0.0.1:{}/v1", self.port)).map_err(not_started)
    }

    /// Starts the server unless it is running, and waits until the model is loaded.
    pub async fn ensure_running(&self, endpoint: &Endpoint) -> Result<(), Fault> {
        let mut running = self.running.lock().await;
        if running
            .as_mut()
            .is_some_and(|child| matches!(child.try_wait(), Ok(None)))
        {
            return Ok(());
        }
        *running = None;
        let failed = |cause: String| {
            let advice =
                "Check the file and the free memory; a newer model may need a newer llama.cpp.";
            Fault::new(
                ModelErrorKind::Final,
                format!("llama-server {cause}"),
                advice,
            )
        };
        let (mut child, log) = self
            .spawn()
            .map_err(|error| failed(format!("could not be started: {error}")))?;
        let deadline = Instant::now() + START_TIMEOUT;
        let health = || endpoint.request(Method::GET, endpoint.sibling_url("/v1", "/health"));
        while fetch_json(health(), Duration::from_secs(2)).await.is_err() {
            if let Ok(Some(status)) = child.try_wait() {
                // Dropping the child closes its stdin, so the watcher ends whatever still holds the log open.
                drop(child);
                let log_tail = match timeout(Duration::from_secs(1), log).await {
                    Ok(Ok(tail)) => tail,
                    _ => String::new(),
                };
                return Err(failed(format!("ended with {status}: {log_tail}")));
            }
            if Instant::now() > deadline {
                return Err(failed("did not load the model in 10 minutes".into()));
            }
            sleep(POLL_INTERVAL).await;
        }
        *running = Some(child);
        Ok(())
    }

    fn spawn(&self) -> io::Result<(Child, JoinHandle<String>)> {
        let mut command = Command::new("/bin/sh");
        // The group is what the watcher kills, and it keeps a Ctrl-C that means Stop away from the server.
        command
            .args(["-c", WATCHER_SCRIPT, "sh"])
            .arg(&self.program)
            .process_group(0);
        for name in &self.hidden_variables {
            command.env_remove(name);
        }
        command
            .args(&self.arguments)
            .env("LLAMA_API_KEY", &self.key);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        let mut child = command.spawn()?;
        let errors = child.stderr.take();
        Ok((child, tokio::spawn(log_tail(errors))))
    }
}

/// Reads the server's log, which must not fill up, and returns its end.
async fn log_tail(errors: Option<ChildStderr>) -> String {
    let Some(mut errors) = errors else {
        return String::new();
    };
    let mut tail = Vec::with_capacity(8192);
    while let Ok(length) = errors.read_buf(&mut tail).await
        && length > 0
    {
        tail.drain(..tail.len().saturating_sub(LOG_TAIL_BYTES));
    }
    String::from_utf8_lossy(&tail).into_owned()
}
