//! Carry out what the screen asks of a session, and keep the screen alive meanwhile.

use std::pin::pin;
use std::rc::Rc;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::app::App;
use super::console::{Console, Request};
use super::{Options, theme};
use crate::case::Change;
use crate::launch::signals;
use crate::report::Report;
use crate::session::{Progress, Session};

/// A screen for one session.
pub(super) struct Driver<'a> {
    console: Console,
    app: App,
    progress: watch::Receiver<Progress>,
    /// Cancelled by a signal or by the user. Work that is going on is still awaited.
    quit: CancellationToken,
    options: &'a Options,
}

impl<'a> Driver<'a> {
    pub(super) fn new(
        console: Console,
        session: &Session,
        options: &'a Options,
        stop: &CancellationToken,
    ) -> Self {
        let mut app = App::for_job(session.command_line(), options.anonymize);
        app.model.is_batch = session.batch_job().is_some();
        Self {
            console,
            app,
            progress: session.progress(),
            quit: stop.child_token(),
            options,
        }
    }

    /// Runs the job, then does as the user asks until they quit. Gives the last report.
    pub(super) async fn run(mut self, session: &mut Session) -> anyhow::Result<Report> {
        let mut report = self.launch(session, Change::default()).await?;
        loop {
            match self.console.request_until(&mut self.app, &self.quit).await {
                Request::Quit => break,
                Request::Verify => report = self.verify(session, report).await?,
                Request::Run(change) => {
                    let before = self.app.model.change.clone();
                    match self.launch(session, before.then(&change)).await {
                        Ok(next) => report = next,
                        Err(error) if self.quit.is_cancelled() => return Err(error),
                        Err(error) => {
                            self.app.model.change = before;
                            self.app.show(report.clone());
                            let text = format!("The job could not be run again: {error:#}");
                            self.app.dialogs.tell(theme::FAILURE, text);
                        }
                    }
                }
                _ => {}
            }
        }
        drop(self);
        Ok(Rc::unwrap_or_clone(report))
    }

    async fn launch(
        &mut self,
        session: &mut Session,
        change: Change,
    ) -> anyhow::Result<Rc<Report>> {
        self.app.begin_run(change.clone());
        let cancel = self.quit.child_token();
        let report = Rc::new(self.watch(session.run(&change, &cancel), &cancel).await??);
        self.app.show(report.clone());
        self.app.model.lacks_launch = !session.has_launch();
        self.app.scheduler_notice = session.scheduler_notice();
        let wanted = self.options.verify && self.app.model.can_verify() && !cancel.is_cancelled();
        // As if by the key, so that a scheduler is not asked for nodes without a word.
        if wanted && self.app.verify() == Some(Request::Verify) {
            return self.verify(session, report).await;
        }
        Ok(report)
    }

    async fn verify(
        &mut self,
        session: &mut Session,
        report: Rc<Report>,
    ) -> anyhow::Result<Rc<Report>> {
        self.app.begin_trials();
        let cancel = self.quit.child_token();
        let trials = session.verify(Rc::unwrap_or_clone(report), &cancel);
        let report = Rc::new(self.watch(trials, &cancel).await?);
        self.app.show_verified(report.clone());
        Ok(report)
    }

    /// Awaits work to its end, while showing its progress and taking keys. Asked twice, it leaves.
    async fn watch<T>(
        &mut self,
        work: impl Future<Output = T>,
        cancel: &CancellationToken,
    ) -> anyhow::Result<T> {
        let mut work = pin!(work);
        self.progress.mark_unchanged();
        let mut counted = Instant::now();
        loop {
            let live = self.app.model.live.as_ref();
            let tick = live.map(|live| live.until_clock_changes());
            let ending = cancel.is_cancelled();
            let mut news = false;
            tokio::select! {
                // The screen first: it is drawn before the job starts, and no flood starves the keys.
                biased;
                request = self.console.request(&mut self.app) => match request {
                    Request::Quit if self.quit.is_cancelled() => {
                        signals::leave_at_once();
                        anyhow::bail!("interrupted again, so there is no report");
                    }
                    Request::Quit => self.quit.cancel(),
                    // The job is not ended: a hang-up, if there is one, reaches it as a signal.
                    Request::Gone if self.app.model.running().is_none() || self.app.model.is_batch => self.quit.cancel(),
                    Request::Stop => cancel.cancel(),
                    _ => {}
                },
                () = cancel.cancelled(), if !ending => {}
                Ok(()) = self.progress.changed() => news = true,
                () = sleep(tick.unwrap_or_default()), if tick.is_some() => {}
                done = &mut work => return Ok(done),
            }
            if let Some(live) = &mut self.app.model.live {
                live.pass(std::mem::replace(&mut counted, Instant::now()).elapsed());
                live.ending = cancel.is_cancelled();
            }
            if news {
                self.app.update(self.progress.borrow_and_update().clone());
            }
        }
    }
}
