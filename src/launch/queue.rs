//! Time spent waiting for a scheduler, as its commands tell of it.

use std::time::{Duration, Instant};

use crate::command::Plan;
use crate::scheduler::{self, Queue as News};

#[derive(Default)]
pub(super) struct Queue {
    since: Option<Instant>,
    pub(super) spent: Duration,
    pub(super) job_id: Option<String>,
    /// Inside a step, a further step waits for resources that are never freed.
    in_step: bool,
}

impl Queue {
    /// Notes a launch. A quiet one says nothing of the queue, so it is there until a rank shows.
    pub(super) fn expect(&mut self, plan: &Plan) {
        (self.job_id, self.in_step) = (plan.job_id(), plan.in_step());
        if plan.asks_scheduler() && plan.waits_in_silence() {
            self.since = Some(Instant::now());
        }
    }

    pub(super) fn read(&mut self, stderr: &[u8]) {
        let text = String::from_utf8_lossy(stderr);
        for (news, job_id) in text.lines().filter_map(scheduler::queue_message) {
            self.job_id = job_id.map(String::from).or(self.job_id.take());
            match news {
                News::StepWaits if self.in_step => {}
                News::JobWaits | News::StepWaits => {
                    self.since = self.since.or(Some(Instant::now()))
                }
                News::JobAllocated | News::StepStarted => self.leave(),
            }
        }
    }

    pub(super) fn leave(&mut self) {
        self.spent += self
            .since
            .take()
            .map_or(Duration::ZERO, |since| since.elapsed());
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.since.is_some()
    }
}
