//! The window's life: it opens on the page, asks before it interrupts work, and goes once the host has shut down.

use std::cell::Cell;
use std::rc::Rc;

use tao::dpi::LogicalSize;
use tao::event::{Event, WindowEvent};
use tao::event_loop::{ControlFlow, EventLoopBuilder};
use tao::platform::run_return::EventLoopExtRunReturn;
use tao::platform::unix::WindowExtUnix;
use tao::window::WindowBuilder;
use tokio_util::sync::CancellationToken;

use crate::engine::Engine;
use crate::{Failure, dialogs, page};

struct HostEnded;

pub fn run(engine: Engine) -> Result<(), Failure> {
    let mut events = EventLoopBuilder::<HostEnded>::with_user_event().build();
    let window = WindowBuilder::new()
        .with_title("Oda")
        .with_inner_size(LogicalSize::new(1180, 800))
        .with_min_inner_size(LogicalSize::new(390, 420))
        .build(&events)?;
    let page = page::open(&window, &engine.storage()?, &engine.url())?;
    let host = engine.host.clone();
    let quit = CancellationToken::new();
    let proxy = events.create_proxy();
    let runtime = engine.serve(quit.clone(), move || {
        let _ = proxy.send_event(HostEnded);
    })?;

    let dialog_open = Rc::new(Cell::new(false));
    events.run_return(|event, _, flow| {
        *flow = ControlFlow::Wait;
        match event {
            Event::UserEvent(HostEnded) => *flow = ControlFlow::Exit,
            Event::WindowEvent {
                event: WindowEvent::CloseRequested,
                ..
            } => {
                if !host.is_working() {
                    quit.cancel();
                } else if !quit.is_cancelled() && !dialog_open.get() {
                    dialog_open.set(true);
                    let dialog_open = dialog_open.clone();
                    let quit = quit.clone();
                    dialogs::ask_to_quit(window.gtk_window(), move |quits| {
                        dialog_open.set(false);
                        if quits {
                            quit.cancel();
                        }
                    });
                }
            }
            _ => {}
        }
    });
    page::close(page);
    runtime.shutdown_background();
    Ok(())
}
