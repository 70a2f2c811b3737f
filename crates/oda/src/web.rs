//! `oda web`.

use oda_host::{Host, Options};
use oda_server::Server;

use crate::cli::WebArgs;
use crate::current_folder;
use crate::exit::{Ending, Exit};
use crate::output::{note, say};
use crate::signals::Signals;

pub async fn serve(options: Options, arguments: WebArgs) -> Ending {
    let mut signals = Signals::catch()?;
    let host = Host::open(Options {
        defaults: arguments.choices.settings(),
        default_run: oda_host::Run::attended(),
        ..options
    })?;
    let mut server = Server::bind(host, current_folder()?, arguments.port).await?;
    server.publish_port();
    say(server.url())?;
    note("Oda is running. Ctrl-C ends it; chats, queues and goals are kept.");
    if !arguments.no_open && server.launch_file().and_then(open::that_detached).is_err() {
        note("No browser could be started, so open the address above yourself.");
    }
    let mut exit = Exit::Done;
    server.serve(async { exit = signals.next().await }).await;
    Ok(exit)
}
