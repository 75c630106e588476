//! A draft of support's reply to the user, to edit and send.

use super::text::{finish, wrap};
use super::{MASK, Report, clip, terminal_safe};
use crate::case::{CaseKind, Certainty, Evidence, Finding, Fix, FixTrial, Outcome, Severity, Who};

#[derive(Default)]
struct Reply(Vec<String>);

impl Reply {
    fn say(&mut self, text: &str) {
        self.0
            .extend(wrap(&terminal_safe(&text.replace('\n', " ")), "", ""));
        self.0.push(String::new());
    }

    fn show(&mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) {
        let lines = lines.into_iter();
        self.0
            .extend(lines.map(|line| format!("    {}", terminal_safe(line.as_ref()))));
        self.0.push(String::new());
    }

    fn cite(&mut self, introduction: &str, evidence: &[Evidence]) {
        if !evidence.is_empty() {
            self.say(introduction);
            self.show(evidence.iter().take(3).map(|item| clip(&item.text, 300)));
        }
    }
}

pub(super) fn render(report: &Report) -> String {
    let mut reply = Reply::default();
    reply.say("Hello,");
    let diagnosis = &report.diagnosis;
    match (diagnosis.root_cause(), diagnosis.outcome) {
        (Some(cause), _) => explain(&mut reply, cause),
        (None, Outcome::Ok) => {
            reply.say("MPI started in the job that you sent, and the job did not fail.")
        }
        (None, outcome) => {
            reply.say(match outcome {
                Outcome::FailedLater => {
                    "MPI started, and your job failed later. We do not know why yet."
                }
                Outcome::Unknown => "What you sent shows no failure that we know.",
                _ => "Your job did not get through MPI's start-up. We do not know why yet.",
            });
            reply.cite("These lines stand out:", &diagnosis.suspicious);
        }
    }
    let others = &diagnosis.findings[diagnosis.root_cause().iter().len()..];
    let risks = others.iter().filter(|it| it.severity < Severity::Note);
    for risk in risks.take(3) {
        let fix = risk.fixes.first().map_or("", |fix| &fix.summary);
        let (title, fix) = (sentence(&risk.title), sentence(fix));
        reply.say(&format!("We also noticed: {title} {fix}"));
    }
    if report.case.kind == CaseKind::Log
        || report.case.trials.is_empty() && diagnosis.outcome.start_up_failed()
    {
        reply.say(match diagnosis.root_cause() {
            Some(_) => "If it still fails, start the job like this and send us ticket.json:",
            None => "To tell us more, start the job like this and send us ticket.json:",
        });
        reply.show(["mpi-doctor --verify --output ticket.json -- YOUR COMMAND"]);
    }
    reply.0.push("Kind regards".into());
    finish(&reply.0)
}

fn explain(reply: &mut Reply, cause: &Finding) {
    let opening = match cause.certainty {
        Certainty::Certain => "We found why your job failed:",
        Certainty::Likely => "This is the most likely reason why your job failed:",
        Certainty::Guess => "We can tell where your job failed, but not yet why:",
    };
    reply.say(&format!("{opening} {}", sentence(&cause.title)));
    for paragraph in cause.explanation.split("\n\n") {
        reply.say(paragraph);
    }
    reply.cite("This shows it:", &cause.evidence);
    let open = || cause.fixes.iter().filter(|it| it.trial != FixTrial::Failed);
    if let Some(fix) = open().find(|fix| fix.who == Who::User) {
        advise(reply, fix);
    }
    if let Some(fix) = open().find(|fix| fix.who == Who::Admin) {
        reply.say(&format!(
            "This part is for us, as it needs an administrator: {}",
            sentence(&fix.summary)
        ));
    }
    if cause.certainty != Certainty::Certain
        && let Some(confirm) = &cause.confirm
    {
        reply.say("To make sure, please send us what this prints:");
        reply.show([confirm]);
    }
}

fn advise(reply: &mut Reply, fix: &Fix) {
    reply.say(&format!("What you can do: {}", sentence(&fix.summary)));
    fix.command.iter().for_each(|command| reply.show([command]));
    if let Some(rerun) = fix.rerun.as_ref().filter(|_| fix.trial == FixTrial::Cured) {
        let masked = match rerun.contains(MASK) {
            true => " (put your own value back where one is masked)",
            false => "",
        };
        reply.say(&format!(
            "By your report, MPI started in a trial of this line{masked}:"
        ));
        reply.show([rerun]);
    }
    for advice in [&fix.cost, &fix.keep].into_iter().flatten() {
        reply.say(&sentence(advice));
    }
}

fn sentence(text: &str) -> String {
    match text.trim() {
        text if text.is_empty() || text.ends_with(['.', '?', '!', ':']) => text.into(),
        text => format!("{text}."),
    }
}
