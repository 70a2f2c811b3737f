//! The standard streams as lines of the protocol. No line, however long or broken, ends the connection.

use std::io::{self, ErrorKind};
use std::sync::{Arc, OnceLock};

use agent_client_protocol::Lines;
use futures_util::{Sink, Stream, sink, stream};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

const MAX_LINE_BYTES: u64 = 64 << 20;
/// This text stands for a line that cannot be taken in. It is no JSON, so the client gets a parse error that quotes it.
const UNREADABLE: &str = "a message must be UTF-8, on one line of at most 64 MiB";

/// Set once the client has closed its end of standard output.
pub type Closed = Arc<OnceLock<()>>;

pub fn standard_streams(
    closed: Closed,
) -> Lines<impl Sink<String, Error = io::Error> + Send, impl Stream<Item = io::Result<String>> + Send>
{
    let outgoing = sink::unfold(
        (tokio::io::stdout(), closed),
        |(mut out, closed), line: String| async move {
            let written = out.write_all((line + "\n").as_bytes()).await;
            let flushed = out.flush().await;
            let written = written.and(flushed);
            if let Err(error) = &written
                && error.kind() == ErrorKind::BrokenPipe
            {
                let _ = closed.set(());
            }
            written.map(|()| (out, closed))
        },
    );
    let incoming = stream::try_unfold(
        BufReader::with_capacity(1 << 16, tokio::io::stdin()),
        |mut input| async move { Ok(next_line(&mut input).await?.map(|line| (line, input))) },
    );
    Lines::new(outgoing, incoming)
}

async fn next_line(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<String>> {
    let mut is_too_long = false;
    loop {
        let mut bytes = Vec::new();
        let length = input
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut bytes)
            .await?;
        if length as u64 == MAX_LINE_BYTES && !bytes.ends_with(b"\n") {
            is_too_long = true;
            continue;
        }
        let line = match str::from_utf8(&bytes) {
            Ok(line) if !is_too_long => line.trim_start_matches('\u{feff}').trim(),
            _ => UNREADABLE,
        };
        if !line.is_empty() {
            return Ok(Some(line.to_owned()));
        }
        if length == 0 {
            return Ok(None);
        }
    }
}
