//! `oda chat`, the terminal app. It always speaks the HTTP API, so it is the same alone and joined to a running app.

mod api;
mod app;
mod calls;
mod commands;
mod completion;
mod composer;
mod dock;
mod follow;
mod keys;
mod link;
mod lists;
mod markdown;
mod picker;
mod screen;
mod scroll;
mod text;
mod tty;

use std::io::{self, IsTerminal};
use std::time::Duration;

use crossterm::event::{Event, EventStream, KeyEventKind};
use futures_util::StreamExt;
use oda_core::{Refusal, Settings};
use oda_host::{Host, Options, now};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{self, Receiver};
use tokio::time::{Instant, sleep_until, timeout};

use self::api::Api;
use self::app::App;
use self::link::{Link, News};
use self::screen::Screen;
use crate::cli::Chat;
use crate::current_folder;
use crate::exit::{Ending, Exit};
use crate::output::note;
use crate::signals::Signals;

const FRAME: Duration = Duration::from_millis(16);
/// A slow terminal holds up the event stream at this point, and nothing piles up.
const NEWS_BACKLOG: usize = 256;
/// How long a message that was sent just before leaving gets to be saved.
const PARTING: Duration = Duration::from_secs(3);

pub async fn chat(options: Options, arguments: Chat) -> Ending {
    if !io::stdin().is_terminal()
        || !io::stdout().is_terminal()
        || std::env::var("TERM").is_ok_and(|term| term == "dumb")
    {
        return Err(Refusal::invalid(
            "`oda chat` needs a terminal; in a script or a pipe, use `oda run PROMPT`",
        )
        .into());
    }
    let defaults = Settings {
        model: arguments.choices.settings().model,
        ..Settings::default()
    };
    let host = Host::open(Options {
        defaults,
        default_run: oda_host::Run::attended(),
        ..options
    })?;
    let ending = converse(&host, arguments).await;
    host.shut_down().await;
    ending
}

async fn converse(host: &Host, Chat { which, choices }: Chat) -> Ending {
    let (cwd, settings) = (current_folder()?, choices.settings());
    let api = Api::new(host.clone(), cwd.clone())?;
    api.port().await?;
    if api.is_alone() && settings.model.is_some() {
        host.check_model(&settings)?;
    }
    let ((news, mut inbox), (orders, order_box)) =
        (mpsc::channel(NEWS_BACKLOG), mpsc::unbounded_channel());
    let mut link = Link::new(api.clone(), news.clone(), settings);
    link.begin(if which.latest {
        Some(host.store().latest(&cwd)?)
    } else {
        which.session
    })
    .await?;
    let link = tokio::spawn(link.run(order_box));

    let mut screen = Screen::open()?;
    let mut app = App::new(
        api,
        news,
        orders,
        cwd.to_string_lossy().into_owned(),
        screen.width,
    );
    let ending = show(&mut app, &mut screen, &mut inbox, host).await;
    app.scroll.leave(now(), screen.width);
    let _ = screen.paint(&app.scroll.take(), Vec::new(), false);
    drop(screen);
    if let Some(view) = &app.view {
        let standing = match app.is_working() {
            true if app.api.is_alone() => "The work was interrupted. ",
            true => "The work goes on in the running app. ",
            false => "",
        };
        note(format!(
            "\n{standing}To come back: oda chat --session {}",
            view.id
        ));
    }
    drop((app, inbox));
    let _ = timeout(PARTING, link).await;
    ending
}

async fn show(
    app: &mut App,
    screen: &mut Screen,
    inbox: &mut Receiver<News>,
    host: &Host,
) -> Ending {
    let (mut signals, mut hang_up) = (Signals::catch()?, signal(SignalKind::hangup())?);
    let (mut input, mut starting) = (EventStream::new(), host.starting());
    let (mut due, mut earliest) = (Some(Instant::now()), Instant::now());
    while !app.done {
        if due.is_some_and(|due| due <= Instant::now()) {
            app.scroll.settle(now(), screen.width);
            screen.paint(
                &app.scroll.take(),
                app.live(now(), screen.height),
                std::mem::take(&mut app.bell),
            )?;
            (due, earliest) = (
                app.next_tick().map(|tick| Instant::now() + tick),
                Instant::now() + FRAME,
            );
        }
        tokio::select! {
            biased;
            exit = signals.next() => return Ok(exit),
            _ = hang_up.recv() => break,
            event = input.next() => match event.transpose()? {
                Some(Event::Key(key)) if key.kind != KeyEventKind::Release => app.key(key),
                Some(Event::Paste(text)) => app.paste(&text),
                Some(Event::Resize(..)) => {
                    screen.measure();
                    app.width = screen.width;
                }
                Some(_) => {}
                None => break,
            },
            Some(news) = inbox.recv() => app.take_news(news),
            Ok(()) = starting.changed() => app.starting = starting.borrow_and_update().clone(),
            () = sleep_until(due.unwrap_or(earliest)), if due.is_some() => continue,
        }
        due = Some(earliest);
    }
    Ok(Exit::Done)
}
