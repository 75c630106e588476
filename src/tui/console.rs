//! Connect a view to the terminal: draw it, give it keys, and pass on what it asks for.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ratatui::buffer::Buffer;
use tokio_util::sync::CancellationToken;

use super::terminal::{Event, Key, Terminal};
use super::theme::Theme;
use crate::case::Change;

/// What a view cannot do by itself.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Request {
    Quit,
    /// The terminal no longer works.
    Gone,
    /// Go back to the screen that opened this one.
    Close,
    /// End the job or the trials, and stay.
    Stop,
    Verify,
    /// Run the real job again.
    Run(Box<Change>),
    Copy(String),
    Suspend,
    Redraw,
}

/// Something that fills the screen. It knows nothing of the terminal or the job's processes.
pub(super) trait View {
    fn draw(&mut self, frame: &mut Buffer);
    fn press(&mut self, key: Key) -> Option<Request>;
}

/// The terminal, for as long as it works.
pub(super) struct Console {
    terminal: Option<Terminal>,
    theme: Theme,
}

impl Console {
    pub(super) fn open() -> io::Result<Self> {
        Ok(Self {
            terminal: Some(Terminal::open()?),
            theme: Theme::detect(),
        })
    }

    /// Draws the view, and lets the user work with it until it asks for something.
    ///
    /// A terminal that is gone, or a view that panics, gives `Gone` once. Dropping the future loses
    /// nothing.
    pub(super) async fn request(&mut self, view: &mut impl View) -> Request {
        let Some(terminal) = &mut self.terminal else {
            return std::future::pending().await;
        };
        let request = interact(terminal, self.theme, view).await;
        request.unwrap_or_else(|_| {
            self.terminal = None;
            Request::Gone
        })
    }

    /// As [`Self::request`], with a cancelled token as a request to quit.
    pub(super) async fn request_until(
        &mut self,
        view: &mut impl View,
        stop: &CancellationToken,
    ) -> Request {
        if self.terminal.is_none() {
            return Request::Quit;
        }
        let request = stop.run_until_cancelled(self.request(view)).await;
        request
            .filter(|it| *it != Request::Gone)
            .unwrap_or(Request::Quit)
    }
}

async fn interact(
    terminal: &mut Terminal,
    theme: Theme,
    view: &mut impl View,
) -> io::Result<Request> {
    loop {
        if let Some(mut frame) = terminal.frame()? {
            guarded(|| view.draw(&mut frame))?;
            theme.adapt(&mut frame);
            terminal.show(frame)?;
        }
        let request = match terminal.event().await? {
            Event::Key(key) => guarded(|| view.press(key))?,
            Event::Ready => None,
        };
        match request {
            Some(Request::Copy(text)) => terminal.copy(&text),
            Some(Request::Suspend) => terminal.suspend()?,
            Some(Request::Redraw) => terminal.clear(),
            Some(request) => return Ok(request),
            None => {}
        }
    }
}

fn guarded<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| io::Error::other("the view panicked"))
}
