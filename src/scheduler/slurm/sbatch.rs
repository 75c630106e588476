//! How sbatch reads a script and starts it, from src/sbatch/opt.c and sbatch.c.

use crate::case::{BatchJob, Environment, LauncherOption, ranges};
use crate::command::{Grammar, Names, Role, Syntax, Table};
use crate::launcher::srun;
use crate::scheduler::Scripts;
use crate::scheduler::common::is_command;

pub(super) static SCRIPTS: Scripts = Scripts {
    syntax: Syntax {
        grammar: Grammar::Getopt,
        tables: &[srun::JOB_OPTIONS, OPTIONS],
    },
    directives,
    variables: Names(
        "SBATCH_ACCOUNT=account SBATCH_CLUSTERS=clusters SBATCH_CONSTRAINT=constraint
         SBATCH_CORE_SPEC=core-spec SBATCH_CPUS_PER_GPU=cpus-per-gpu
         SBATCH_DISTRIBUTION=distribution SBATCH_EXCLUSIVE=exclusive SBATCH_EXPORT=export
         SBATCH_GPUS=gpus SBATCH_GPUS_PER_NODE=gpus-per-node SBATCH_GPUS_PER_TASK=gpus-per-task
         SBATCH_GPUS_PER_SOCKET=gpus-per-socket SBATCH_GPU_BIND=gpu-bind SBATCH_GRES=gres
         SBATCH_GRES_FLAGS=gres-flags SBATCH_HINT=hint SBATCH_MEM_BIND=mem-bind
         SBATCH_MEM_PER_CPU=mem-per-cpu SBATCH_MEM_PER_GPU=mem-per-gpu SBATCH_MEM_PER_NODE=mem
         SBATCH_NETWORK=network SBATCH_OVERCOMMIT=overcommit SBATCH_PARTITION=partition
         SBATCH_QOS=qos SBATCH_RESERVATION=reservation SBATCH_THREAD_SPEC=thread-spec
         SBATCH_THREADS_PER_CORE=threads-per-core SBATCH_TIMELIMIT=time
         SBATCH_TRES_PER_TASK=tres-per-task SBATCH_WCKEY=wckey SBATCH_CONTAINER=container",
    ),
    not_resources: Names("signal time-min comment v verbose x11"),
    first_environment,
    identity: &[srun::JOB_NAME, "SLURM_SUBMIT_DIR"],
    login_variable: Some(LOGIN),
    adding_options: Names(""),
    piped_script: Some("/dev/stdin"),
    host_file: None,
    lists_hosts: |words| {
        matches!(words, [command, show, hosts, ..]
            if command == "scontrol" && show == "show" && hosts.starts_with("hostname"))
    },
};

const LOGIN: &str = "SLURM_GET_USER_ENV";

/// Those that the allocator does not share.
const OPTIONS: Table = &[
    (Role::Output, Names("output|o= e|error=")),
    (Role::ProgramFile, Names("wrap=")),
    (
        Role::SideEffect,
        Names(
            "a|array= batch= export= export-file= get-user-env? ignore-pbs i|input=
             kill-on-invalid-dep= no-requeue open-mode= parsable propagate? requeue? test-only
             W|wait wait-all-nodes=",
        ),
    ),
];

/// The words of the `#SBATCH` lines before the first command.
pub(super) fn header(text: &str) -> Result<Vec<String>, String> {
    let mut words = Vec::new();
    for (number, line) in (1..).zip(text.lines().take_while(|line| !is_command(line))) {
        if let Some(rest) = line.strip_prefix("#SBATCH") {
            words.extend(split(rest).ok_or(format!("line {number} has an unmatched quote"))?);
        }
    }
    Ok(words)
}

/// As [`header`], unless they do not say all about one allocation.
fn directives(text: &str) -> Result<Vec<String>, String> {
    let words = header(text)?;
    let is_separator = |word: &String| ["hetjob", "packjob"].contains(&&*word.to_lowercase());
    if words.iter().any(is_separator) {
        return Err("the job is heterogeneous".into());
    }
    // It translates these, but where they mix with its own they are mostly left from a port.
    let is_foreign = |line: &str| line.starts_with("#PBS") || line.starts_with("#BSUB");
    if text.lines().any(is_foreign) && !words.iter().any(|word| word == "--ignore-pbs") {
        return Err("the script has #PBS or #BSUB lines, which only sbatch can translate".into());
    }
    Ok(words)
}

/// Unlike a shell, sbatch starts a comment in the middle of a word, and escapes in any quotes.
fn split(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    let mut letters = line.chars();
    while let Some(letter) = letters.next() {
        match (letter, quote) {
            ('\\', _) => word.extend(letters.next()),
            (_, Some(open)) if letter == open => quote = None,
            ('"' | '\'', None) => quote = Some(letter),
            ('#', None) => break,
            (_, None) if letter.is_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(letter),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    quote.is_none().then_some(words)
}

fn first_environment(
    job: &BatchJob,
    options: &[LauncherOption],
    submitter: &Environment,
) -> Environment {
    let value = |keys: &str| {
        let option = options
            .iter()
            .rfind(|it| keys.split(' ').any(|key| key == it.key()))?;
        option.values.first().cloned()
    };
    let mut environment = exported(value("export").as_deref(), submitter);
    let number = |keys| value(keys)?.parse::<u64>().ok();
    let nodes = Some(ranges::host_count(&job.hosts))
        .filter(|&count| count > 0)
        .or(number("N nodes"));
    let per_node = number("ntasks-per-node tasks-per-node");
    let tasks = number("n ntasks").or(nodes
        .zip(per_node)
        .map(|(nodes, each)| nodes.saturating_mul(each)));
    let text = |number: Option<u64>| number.map(|number| number.to_string());
    let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    let element = job.id.split_once('_');
    let variables = [
        (
            "SLURM_JOB_ID SLURM_JOBID",
            given(element.map_or(&job.id, |(array, _)| array)),
        ),
        (
            "SLURM_ARRAY_JOB_ID",
            element.and_then(|(array, _)| given(array)),
        ),
        (
            "SLURM_ARRAY_TASK_ID",
            element.and_then(|(_, index)| given(index)),
        ),
        (srun::JOB_NAME, given(&job.name)),
        ("SLURM_JOB_USER", given(&job.user)),
        ("SLURM_SUBMIT_DIR", given(&job.submit_folder())),
        ("SLURM_JOB_NODELIST SLURM_NODELIST", given(&job.hosts)),
        ("SLURM_JOB_NUM_NODES SLURM_NNODES", text(nodes)),
        ("SLURM_NTASKS SLURM_NPROCS", text(tasks)),
        ("SLURM_NTASKS_PER_NODE", text(per_node)),
        ("SLURM_CPUS_PER_TASK", value("c cpus-per-task")),
        ("SLURM_JOB_PARTITION", value("p partition")),
    ];
    for (names, value) in variables {
        let named = names.split(' ').map(String::from);
        environment.extend(named.zip(value.iter().cycle().cloned()));
    }
    environment
}

/// What `--export` leaves of the submitter's environment.
fn exported(list: Option<&str>, submitter: &Environment) -> Environment {
    let mut environment = submitter.clone();
    let Some(list) = list.filter(|list| !list.eq_ignore_ascii_case("ALL")) else {
        return environment;
    };
    let has = |wanted: &str| {
        list.split(',')
            .any(|item| item.eq_ignore_ascii_case(wanted))
    };
    if !has("ALL") {
        let of_login = Names(if has("NIL") {
            ""
        } else {
            "HOME USER LOGNAME SHELL"
        });
        environment.retain(|name, _| {
            name.starts_with("SLURM_") || of_login.has(name) || list.split(',').any(|it| it == name)
        });
        environment.extend((!has("NIL")).then(|| (LOGIN.into(), "1".into())));
    }
    let assignments = list.split(',').filter_map(|item| item.split_once('='));
    environment.extend(assignments.map(|(name, value)| (name.into(), value.into())));
    environment
        .entry(srun::JOB_EXPORT.into())
        .or_insert(list.into());
    environment
}
