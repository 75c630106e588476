//! The job as it was run: its command, its ranks and the trials.

use super::{Block, Rows, Section, words};
use crate::case::{BatchJob, Case, CaseKind, RankGroup, Run, Trial, ranges};
use crate::command;
use crate::report::Report;

const MOST_STACKS: usize = 6;
const MOST_FRAMES: usize = 16;

pub(crate) fn job(report: &Report) -> Section {
    let case = &report.case;
    let system = case.launcher_node().map(|node| &node.system);
    let mut rows = Rows::default();
    rows.command("command", [command::join(&case.command)]);
    if let Some(job) = &case.batch {
        add_batch(&mut rows, job, case.command.is_empty());
    } else if case.kind == CaseKind::Log {
        rows.quote("log", &case.output.sources);
    }
    if let Some(launch) = &case.invocation {
        rows.quote("script", &launch.script);
        if launch.script.is_some() {
            let mut words =
                Vec::from_iter(Some(launch.launcher.clone()).filter(|it| !it.is_empty()));
            words.extend(launch.verb.clone());
            words.extend(launch.options.iter().flat_map(|option| option.words()));
            words.extend(launch.program.clone());
            rows.command("launch", [command::join(&words)]);
        }
        let inside = crate::container::Line::of(launch).and_then(|line| line.program().cloned());
        rows.quote("program", inside.or(launch.program_path.clone()));
    }
    rows.quote("folder", &case.folder);
    let user = system.map(|system| format!("{} (uid {})", system.user, system.uid));
    rows.quote("user", user);
    let run = case.run.as_ref();
    let job_id = run.and_then(|run| run.job_id.clone());
    let job_id = job_id.or_else(|| system?.job_id.clone());
    let job_id = job_id.filter(|_| case.batch.is_none());
    let scheduler = system.and_then(|system| system.scheduler.clone());
    let job_id = job_id.map(|id| words::list([Some(id), scheduler].into_iter().flatten()));
    rows.quote("job id", job_id);
    rows.quote(
        "nodes",
        [case
            .batch
            .as_ref()
            .map_or_else(|| nodes(case), |job| job.hosts.clone())],
    );
    rows.quote("launched on", case.launch_node.iter().map(|it| &it.host));
    rows.quote("started", &case.started);
    match (&case.batch, run) {
        (Some(job), _) => {
            let ran = job
                .seconds()
                .map(|it| format!(", after {}", words::duration(it as f64)));
            rows.quote(
                "ended",
                job.ended
                    .iter()
                    .map(|time| format!("{time}{}", ran.as_deref().unwrap_or(""))),
            );
            rows.prose("gaps", &job.gaps);
        }
        (None, Some(run)) => add_run(&mut rows, run),
        (None, None) => {}
    }
    match system.map(|system| &system.modules[..]) {
        Some([]) => rows.say("modules", "none loaded"),
        modules => rows.list("modules", modules.unwrap_or_default()),
    }
    Section::of_rows("Job", rows)
}

fn add_batch(rows: &mut Rows, job: &BatchJob, with_command: bool) {
    rows.command(
        "command",
        with_command.then(|| command::join(&job.submit_line)),
    );
    let cluster = job.cluster.as_ref().map(|name| format!("cluster {name}"));
    let scheduler = words::list([&job.scheduler].into_iter().chain(&cluster));
    rows.quote("job id", [format!("{} ({scheduler})", job.id)]);
    rows.quote("name", [&job.name]);
    rows.quote("owner", [&job.user]);
    rows.say(
        "state",
        words::list([words::job_ending(job)].iter().chain(&job.reason)),
    );
    let tasks = job.array.iter().map(|group| {
        format!(
            "{}: {}",
            words::tasks(std::slice::from_ref(group)),
            group.indices
        )
    });
    rows.quote("tasks", tasks);
    rows.say("asked for", words::request(job));
    rows.quote("submitted", &job.submitted);
    rows.quote("script", job.script.iter().flat_map(|script| &script.path));
    rows.quote("output", &job.output_files);
}

fn nodes(case: &Case) -> String {
    let probed = case.nodes.iter().map(|group| &group.hosts);
    let silent = case.cluster.silent.iter().map(|nodes| &nodes.hosts);
    let hosts: Vec<_> = probed
        .chain(silent)
        .flat_map(|list| ranges::expand_hosts(list))
        .take(1 << 20)
        .collect();
    match hosts.len() {
        0 | 1 => hosts.concat(),
        many => format!("{many}: {}", ranges::fold_hosts(hosts)),
    }
}

fn add_run(rows: &mut Rows, run: &Run) {
    let ran = words::duration((run.seconds - run.queued_seconds).max(0.0));
    rows.say("ended", format!("{} after {ran}", words::ending(run)));
    if run.queued_seconds > 0.0 {
        let time = words::duration(run.queued_seconds);
        rows.say("queued", format!("{time} before that, waiting for nodes"));
    }
    let built_in = run
        .built_in
        .then_some("the built-in test program ran, not the user's");
    let init_only = run
        .init_only
        .then_some("each rank was to end after MPI_Init and a first exchange");
    rows.prose("run as", built_in.into_iter().chain(init_only));
}

pub(super) fn ranks(case: &Case) -> Section {
    let Some(run) = &case.run else {
        return Section::new("Ranks", Vec::new());
    };
    let mut blocks = vec![match &run.unwatched {
        Some(reason) => Block::Note(words::unwatched(reason)),
        None => Block::Table(
            &["count", "state", "world", "exit", "nodes", "ranks"],
            run.ranks.iter().map(rank_row).collect(),
        ),
    }];
    let mut lines = Vec::new();
    for stack in run.stacks.iter().take(MOST_STACKS) {
        lines.push(format!("Stack of {}:", stack.who));
        let frames = stack.frames.iter().take(MOST_FRAMES).enumerate();
        lines.extend(frames.map(|(depth, frame)| format!("  #{depth:<2} {frame}")));
        let deeper = stack.frames.len().saturating_sub(MOST_FRAMES);
        lines
            .extend((deeper > 0).then(|| format!("  and {}", words::count(deeper, "outer frame"))));
    }
    blocks.push(Block::Listing(lines));
    let more = run.stacks.len().saturating_sub(MOST_STACKS);
    blocks.extend((more > 0).then(|| Block::Note(words::left_out(more, "stack"))));
    let no_stacks = run.no_stacks.iter();
    blocks.extend(no_stacks.map(|reason| Block::Note(format!("No stacks were taken: {reason}"))));
    Section::new("Ranks", blocks)
}

fn rank_row(group: &RankGroup) -> Vec<String> {
    vec![
        group.count.to_string(),
        words::rank_state(group.state).into(),
        words::optional(&group.world_size),
        words::optional(&group.exit_code),
        group.hosts.clone(),
        group.ranks.clone(),
    ]
}

pub(super) fn trials(report: &Report) -> Section {
    let case = &report.case;
    let head = &["result", "purpose", "time", "tried", "what happened"];
    let table = case.trials.iter().map(trial_row).collect();
    let mut blocks = vec![Block::Table(head, table)];
    if let Some(search) = &case.search {
        let mut rows = Rows::default();
        rows.prose("search", words::search(search));
        rows.prose("verbose log", &search.verbose_layer);
        rows.quote("", &search.verbose_lines);
        let draft =
            "The JSON report holds a draft rule for this failure, in case.search.draft_rule.";
        rows.prose("for staff", search.draft_rule.as_ref().map(|_| draft));
        blocks.push(Block::Rows(rows));
    }
    Section::new("Trials", blocks)
}

fn trial_row(trial: &Trial) -> Vec<String> {
    let mut notes = vec![trial.note.clone()];
    if trial.built_in {
        notes.push("with the built-in test program".into());
    }
    if !trial.transports.is_empty() {
        notes.push(format!("over {}", words::list(&trial.transports)));
    }
    notes.extend(trial.uncovered.iter().map(|it| format!("uncovered: {it}")));
    let result = match trial.cured {
        true => "cured",
        false => trial.result.name(),
    };
    let change = Some(command::describe(&trial.change)).filter(|it| !it.is_empty());
    vec![
        result.into(),
        trial.purpose.to_string(),
        words::duration(trial.seconds),
        change.unwrap_or_else(|| trial.summary.clone()),
        words::list(notes),
    ]
}
