//! When to ask the controller again. Thousands of shells may do so at once.

use std::time::Duration;

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// One question takes the controller up to three requests.
const PENDING_GAPS: (Duration, Duration) = (seconds(2), seconds(300));
const RUNNING_GAPS: (Duration, Duration) = (Duration::from_millis(500), seconds(60));
/// Another job may write a pending job's file, so only the first changes count.
const EARLY_QUESTIONS: u32 = 2;
/// A running job gets so many questions in quick succession, and then one in each `REFILL`.
const BURST: u32 = 12;
const REFILL: Duration = seconds(30);

/// The back-off. All times count from the start of following.
///
/// A change of the job's output is a sign, free of cost, that it has started or is about to end.
#[derive(Debug, Default)]
pub(super) struct Pace {
    running: bool,
    /// When the job entered its state or, while it runs, last wrote something.
    news: Duration,
    asked: Duration,
    /// Whether the output has changed since the last question.
    changed: bool,
    early_questions: u32,
    /// Until when the questions about a running job have used up its allowance.
    spent_until: Duration,
}

impl Pace {
    pub(super) fn answered(&mut self, now: Duration, running: bool) {
        if running != self.running {
            (self.running, self.news) = (running, now);
        }
        match running {
            true => self.spent_until = self.spent_until.max(now) + REFILL,
            false => self.early_questions += u32::from(self.changed),
        }
        (self.asked, self.changed) = (now, false);
    }

    pub(super) fn output_changed(&mut self, now: Duration) {
        self.changed = true;
        if self.running {
            self.news = now;
        }
    }

    pub(super) fn is_due(&self, now: Duration) -> bool {
        let (waited, age) = (now - self.asked, self.asked.saturating_sub(self.news));
        if !self.running {
            let (shortest, longest) = PENDING_GAPS;
            let early = self.changed && self.early_questions < EARLY_QUESTIONS;
            return early || waited >= (age * 3).clamp(shortest, longest);
        }
        let (shortest, longest) = RUNNING_GAPS;
        let wanted = match self.changed {
            true => now - self.news >= shortest || waited >= longest,
            false => waited >= (age / 2).clamp(shortest, longest),
        };
        wanted && self.spent_until <= now + REFILL * (BURST - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tenths of a second at which questions are asked in ten minutes.
    fn questions(starts: u64, writes: impl Fn(u64) -> bool) -> Vec<u64> {
        let mut pace = Pace::default();
        let mut asked = Vec::new();
        for tenth in 0..6000 {
            let now = Duration::from_millis(100 * tenth);
            if writes(tenth) {
                pace.output_changed(now);
            }
            if tenth == 0 || pace.is_due(now) {
                pace.answered(now, tenth >= starts);
                asked.push(tenth);
            }
        }
        asked
    }

    #[test]
    fn a_pending_job_costs_few_questions_even_if_its_file_is_written() {
        assert_eq!(questions(u64::MAX, |_| false).len(), 6);
        for period in [1, 7, 100, 2500] {
            assert!(questions(u64::MAX, |tenth| tenth % period == 0).len() <= 8);
        }
    }

    #[test]
    fn a_short_job_after_a_long_wait_is_seen_to_start_and_to_end() {
        let asked = questions(4000, |tenth| tenth == 4000 || tenth == 4100);
        assert!(asked.contains(&4000));
        assert!(asked.iter().any(|tenth| (4101..=4110).contains(tenth)));
    }

    #[test]
    fn a_running_job_costs_a_bounded_number_however_it_writes() {
        for period in [1, 7, 30, 100, 900, 9000] {
            let count = questions(0, |tenth| tenth % period == 0).len();
            assert!((10..=32).contains(&count), "{period}: {count}");
        }
    }
}
