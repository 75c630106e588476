use std::os::unix::fs::PermissionsExt;

use itertools::Itertools;
use proptest::prelude::*;

use super::*;
use crate::case::{Change, Limit, Resource};
use crate::property::rows;

/// A folder on the path with files named as launchers are. They are parsed, never run.
fn folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in [
        "orterun",
        "mpiexec.hydra",
        "srun",
        "jsrun",
        "app",
        "node",
        "test",
    ] {
        let file = folder.path().join(name);
        std::fs::write(&file, "").unwrap();
        std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    folder
}

fn plan_of(folder: &tempfile::TempDir, words: &[String]) -> Plan {
    let folder = folder.path().to_str().unwrap().to_string();
    let environment = [
        ("PATH".into(), folder.clone()),
        ("HOME".into(), folder.clone()),
        ("LD_PRELOAD".into(), "/a.so /b.so".into()),
    ];
    let (soft, hard) = (Some(20), Some(4096));
    let limits = [(Resource::Nofile, Limit { soft, hard })];
    Plan::new(words, environment.into(), limits.into(), folder)
}

fn plan(folder: &tempfile::TempDir, line: &str) -> Plan {
    plan_of(folder, &shlex::split(line).unwrap())
}

fn change(json: &str) -> Change {
    serde_json::from_str(json).unwrap()
}

/// The line that repeats a launch.
fn shown(launch: &Plan, folder: &tempfile::TempDir) -> String {
    rerun_line(&plan(folder, "app"), launch, &launch.words())
}

#[test]
fn finds_family_ranks_hosts_and_program() {
    let hosts = ("hosts", "\u{feff}b slots=2\r\n# c\r\na:4 # x\r\n");
    let table = "
        orterun --mca pml ucx -H b:2,a -np 4 app -n 9       | openmpi Some(4) [b,a]
        env A=1 taskset -c 0 orterun --hostfile hosts app   | openmpi None [b,a]
        orterun -n 2 app : -n 3 -H c app                    | openmpi Some(5) [c]
        mpiexec.hydra -genv A 1 -genv B=2 -n 2 env C=3 ./app | hydra Some(2) []
        salloc -N 2 srun -N2 -n8 -wn[1-2] --mpi=pmix -l app | srun Some(8) [n1,n2]
        nice -n 5 app : -n 2                                | singleton Some(1) []";
    for [line, expected] in rows(table) {
        let found = plan_with(&[hosts], line).0.invocation;
        let (family, ranks, hosts) = (found.family, found.ranks, found.hosts.join(","));
        assert_eq!(format!("{family} {ranks:?} [{hosts}]"), expected, "{line}");
        assert_eq!(base_name(&found.program_path.unwrap()), "app", "{line}");
    }
}

#[test]
fn a_change_replaces_whatever_would_override_it() {
    // A line, a change, and the line that results.
    let table = r#"
        env UCX_TLS=rc app 'a b' | {"set": {"UCX_TLS": "^ib"}} | UCX_TLS=^ib app 'a b'
        orterun -x UCX_TLS=rc -H n1,n2 app | {"set": {"UCX_TLS": "^ib"}} | UCX_TLS=^ib orterun -x UCX_TLS -H n1,n2 app
        orterun env UCX_TLS=rc app UCX_TLS=x | {"set": {"UCX_TLS": "^ib"}} | UCX_TLS=^ib orterun env app UCX_TLS=x
        mpiexec.hydra -genvnone app | {"set": {"UCX_TLS": "^ib"}} | UCX_TLS=^ib mpiexec.hydra -genv UCX_TLS ^ib -genvnone app
        srun --export=NONE app | {"set": {"UCX_TLS": "^ib"}} | UCX_TLS=^ib srun --export=UCX_TLS app
        orterun --mca pml ucx --mca a b app | {"unset": ["OMPI_MCA_pml"]} | orterun --mca a b app
        srun --mpi=none -N2 app | {"add_args": ["--mpi=pmix"]} | srun --mpi=pmix -N2 app
        orterun -cpu-set 9 -n 2 app | {"remove_args": ["--cpu-set"]} | orterun -n 2 app
        app | {"remove_path": {"LD_PRELOAD": "/a.so"}} | LD_PRELOAD=/b.so app
        app | {"unset": ["LD_PRELOAD"]} | env -u LD_PRELOAD app
        app | {"limits": {"nofile": "hard"}} | (ulimit -S -n 4096 && app)
        orterun --oversubscribe -x A=1 -np 2 -H n1 app | {"use_launcher": "mpiexec.hydra"} | A=1 mpiexec.hydra -n 2 -hosts n1 app
        srun --export=ALL,A=1,UCX_TLS=rc app | {"remove_args": ["--export UCX_TLS"]} | srun --export=ALL,A=1,UCX_TLS app
        srun --export=UCX_TLS=rc,A=1 app | {"remove_args": ["--export UCX_TLS"]} | srun --export=UCX_TLS,A=1 app
        env SLURM_EXPORT_ENV=NONE srun app | {"set": {"A": "1"}} | A=1 SLURM_EXPORT_ENV=NONE srun --export A app
        orterun --mca mca_base_env_list B=2 -H n1,n2 app | {"set": {"A": "1"}} | A=1 OMPI_MCA_mca_base_env_list='B=2;A' orterun -H n1,n2 app
        mpiexec.hydra app : -env A 0 app | {"set": {"A": "1"}} | A=1 mpiexec.hydra app : app
        mpiexec.hydra --mca pml ucx --oversubscribe -n 2 app | {"remove_args": ["--oversubscribe", "--mca pml"]} | mpiexec.hydra -n 2 app
        mpiexec.hydra --map-by core --mca a b app | {"use_launcher": "orterun"} | orterun --map-by core --mca a b app
        srun -ln2 app | {"remove_args": ["-l"]} | srun -n2 app"#;
    for [line, json, expected] in rows(table) {
        let (plan, folder) = plan_with(&[], line);
        assert_eq!(shown(&plan.changed(&change(json)), &folder), expected);
    }
}

/// The launch of `line` in a folder with these files.
fn plan_with(files: &[(&str, &str)], line: &str) -> (Plan, tempfile::TempDir) {
    let folder = folder();
    for (name, text) in files {
        let file = folder.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }
    let line = line.replace("$HOME", folder.path().to_str().unwrap());
    (plan(&folder, &line), folder)
}

#[test]
fn hosts_are_seen_however_they_are_named() {
    let sees_both = |more: &[(&str, &str)], line: &str| {
        let (plan, _folder) = plan_with(&[more, &[("hosts", "n1 slots=2\nn2\n")]].concat(), line);
        let both = Placement::Nodes(vec!["n1".into(), "n2".into()]);
        assert_eq!(plan.placement(), both, "{line}");
    };
    for line in [
        "mpiexec.hydra -machine n1,n2 app",
        "mpiexec.hydra -machines n1,n2 app",
        "mpiexec.hydra -MachineList=n1:2,n2 app",
        "env HYDRA_HOST_FILE=hosts mpiexec.hydra app",
        "env 'LSB_MCPU_HOSTS=n1 1 n2 1' mpiexec.hydra -rmk lsf app",
        "orterun --default-hostfile hosts app",
        "env OMPI_MCA_orte_default_hostfile=hosts orterun app",
        "orterun --prtemca prte_default_hostfile hosts app",
        "orterun --hostf hosts app",
        "orterun -H n1 app : -H n2 app",
        "env PBS_NODEFILE=$HOME/hosts orterun app",
        "env PE_HOSTFILE=$HOME/hosts orterun app",
        "env SLURM_JOB_ID=7 SLURM_JOB_NODELIST=n[1-2] srun app",
    ] {
        sees_both(&[], line);
    }
    let file = (".mpiexec.hydra.conf", "# mine\n-f hosts\n");
    sees_both(&[file], "mpiexec.hydra app");
    let file = (".openmpi/mca-params.conf", "orte_default_hostfile = hosts");
    sees_both(&[file], "orterun app");
    let file = ("etc/openmpi-default-hostfile", "n1\nn2");
    sees_both(&[file], "env OPAL_PREFIX=$HOME orterun app");
}

#[test]
fn ranks_are_here_only_when_that_is_sure() {
    let table = "
        Here    | app
        Here    | orterun -n 2 app
        Here    | env SLURM_JOB_NODELIST=n1 orterun -H localhost:2,127.0.0.2 app
        Unknown | env FLUX_URI=local:///x orterun -H localhost app
        Unknown | env FLUX_JOB_ID=f1 SLURM_JOB_NODELIST=localhost mpiexec.hydra app
        Unknown | jsrun -n 2 app
        Unknown | srun -w n1 app
        Unknown | salloc -N2 orterun app
        Unknown | sbatch app
        Unknown | orterun --new app
        Unknown | orterun --hostfile /dev/stdin app
        Unknown | orterun --map-by rankfile:file=r app
        Unknown | orterun -H +n1 app";
    for [expected, line] in rows(table) {
        let placement = plan_with(&[], line).0.placement();
        assert_eq!(format!("{placement:?}"), expected, "{line}");
    }
}

#[test]
fn each_launcher_has_its_own_grammar() {
    let table = "
        2 | srun -n2 -lJ test app
        2 | srun -n2 --job-n test app
        2 | srun -ln2 app
        2 | srun -n2 -K --exclusive -Iuser app
        2 | srun -n2 --bcast-exclude /usr/lib app
        2 | orterun -H n1,n2 --mapby node -n 2 app
        2 | mpiexec.hydra -hosts n1,n2 -n 1 app : -output-from 0 -n 1 app
        3 | mpiexec.hydra -genv=A 1 --NP=3 app";
    for [ranks, line] in rows(table) {
        let found = plan_with(&[], line).0.invocation;
        let programs = parts(&found).into_iter().map(|it| &found.program[it.at]);
        assert_eq!(programs.dedup().collect_vec(), ["app"], "{line}");
        assert_eq!(found.ranks, ranks.parse().ok(), "{line}");
    }
}

#[test]
fn no_program_is_guessed() {
    let table = "
        orterun --new node app       | --new is not
        orterun app : --new node app | --new is not
        orterun --dvm node app       | --dvm is not
        orterun --app file           | --app hides
        srun --ntask=2 app           | --ntask=2 is not
        srun --n 2 app               | --n is not
        srun -lY app                 | -lY is not
        srun --label=1 app           | --label=1 is not
        salloc --new srun app        | --new is not a known option of salloc
        srun numactl --new node app  | --new is not a known option of numactl
        jsrun -r 1 app               | options of jsrun";
    for [line, reason] in rows(table) {
        let (plan, _folder) = plan_with(&[], line);
        let said = plan.not_understood().unwrap_or_default();
        assert!(said.contains(reason), "{line}: {said}");
        assert!(parts(&plan.invocation).is_empty(), "{line}");
        assert_eq!(plan.invocation.program_path, None, "{line}");
        assert!(plan.without_side_effects().is_err(), "{line}");
    }
    let (plan, _folder) = plan_with(&[("f", "-n 2 'app'")], "mpiexec.hydra -configfile f");
    let said = plan.not_understood().unwrap();
    assert!(said.ends_with("f:1 names a program"));
}

#[test]
fn diverted_output_and_a_lost_preload_are_seen() {
    let table = "
        diverts | keeps | srun -n2 --out=f app
        diverts | keeps | srun app : -le f app
        diverts | keeps | env SRUN_OUTPUT=f srun --export=ALL,A=1 app
        shows   | drops | env SLURM_EXPORT_ENV=NONE srun app
        shows   | keeps | env SLURM_EXPORT_ENV=NONE SRUN_EXPORT_ENV=ALL srun app
        diverts | drops | orterun --mca orte_output_filename f -x LD_PRELOAD=/a.so app
        shows   | keeps | orterun --output tag,timestamp --mca orte_xml_output 0 app
        diverts | drops | orterun --output file=f env -i app
        diverts | drops | mpiexec.hydra -errfile f -genvlist A app";
    for [output, preload, line] in rows(table) {
        let (plan, _folder) = plan_with(&[], line);
        assert_eq!(plan.diverts_output().is_none(), output == "shows", "{line}");
        assert_eq!(plan.drops_preload(), preload == "drops", "{line}");
    }
}

#[test]
fn a_rerun_repeats_no_side_effect() {
    let table = "
        time -o t nohup nice srun --out=f -lo g --epilog e -n2 time -ao t app | nice srun -l -n2 app
        env SLURM_TASK_PROLOG=p SRUN_ERROR=e A=1 srun --bcast app : --mail-type=END app | A=1 srun app : app
        salloc -N2 --begin=now+1hour -d after:1 orterun --report-pid p app | salloc -N2 orterun app
        orterun --mca orte_output_filename f --mca pml ob1 app | orterun --mca pml ob1 app";
    for [line, expected] in rows(table) {
        let (plan, folder) = plan_with(&[], line);
        let again = plan.without_side_effects().unwrap();
        assert_eq!(shown(&again, &folder), expected);
    }
    let file = (".mpiexec.hydra.conf", "-outfile-pattern o");
    let (plan, _folder) = plan_with(&[file], "mpiexec.hydra app");
    let refusal = plan.without_side_effects().unwrap_err();
    assert!(refusal.contains(".mpiexec.hydra.conf:1"));

    let (plan, folder) = plan_with(&[], "salloc -N2 orterun -n 8 --bind-to core app");
    let step = plan
        .on_each_node(&["n1".into(), "n2".into()], &["probe".into()], Some("7"))
        .unwrap();
    let line = shown(&step, &folder);
    let start = "SLURM_OVERLAP=1 srun --ntasks-per-node=1 ";
    let end = " -w 'n[1-2]' -N 2 -n 2 --jobid 7 probe";
    assert!(line.starts_with(start) && line.ends_with(end), "{line}");
}

#[test]
fn a_fix_beats_the_launchers_files() {
    let change = change(r#"{"set": {"A": "1"}}"#);
    let file = (".mpiexec.hydra.conf", "-genv A 0");
    let (plan, _folder) = plan_with(&[file], "mpiexec.hydra app : app");
    let line = plan.changed(&change).words().join(" ");
    assert_eq!(line, "mpiexec.hydra -env A 1 app : -env A 1 app");
    let file = (".openmpi/mca-params.conf", "mca_base_env_list = B=2");
    let (plan, _folder) = plan_with(&[file], "orterun -H n1 app");
    let changed = plan.changed(&change);
    assert_eq!(changed.words(), plan.words());
    assert_eq!(changed.environment["OMPI_MCA_mca_base_env_list"], "B=2;A");
}

#[test]
fn a_setting_that_no_rank_gets_is_not_in_force() {
    for (line, gets) in [
        ("SLURM_EXPORT_ENV=NONE srun", false),
        ("srun --export=UCX_TLS", true),
        ("mpiexec.hydra -genvnone", false),
    ] {
        let (plan, _folder) = plan_with(&[], &format!("env UCX_TLS=rc {line} app"));
        let environment = plan.rank_environment();
        assert_eq!(environment.contains_key("UCX_TLS"), gets, "{line}");
    }
}

#[test]
fn the_shown_change_names_its_removals() {
    let other = change(r#"{"add_args": ["-n", "2"], "remove_args": ["--bind-to"]}"#);
    assert_eq!(describe(&other), "-n 2  # leave out --bind-to");
    let same = change(r#"{"add_args": ["--mpi=pmix"], "remove_args": ["--mpi"]}"#);
    assert_eq!(describe(&same), "--mpi=pmix");
    let launcher = change(r#"{"use_launcher": "/opt/mpiexec"}"#);
    assert_eq!(describe(&launcher), "# use /opt/mpiexec as the launcher");
}

#[test]
fn two_changes_in_one_do_what_they_do_in_turn() {
    let changes = [
        r#"{"set": {"P": "/s"}}"#,
        r#"{"unset": ["P"]}"#,
        r#"{"prepend_path": {"P": "/a"}}"#,
        r#"{"remove_path": {"P": "/a"}}"#,
        r#"{"add_args": ["--mpi=pmix"]}"#,
        r#"{"add_args": ["--mpi", "pmi2"]}"#,
        r#"{"remove_args": ["--mpi"]}"#,
    ];
    let (plan, _folder) = plan_with(&[], "env P=/o srun --mpi=none app");
    for pair in changes.map(change).iter().permutations(2) {
        let in_turn = plan.changed(pair[0]).changed(pair[1]);
        assert_eq!(plan.changed(&pair[0].then(pair[1])), in_turn);
    }
}

#[test]
fn no_record_lists_an_option_twice() {
    for syntax in crate::launcher::ALL.iter().filter_map(|it| it.syntax) {
        let names = syntax.all().flat_map(|known| known.names());
        assert_eq!(names.duplicates().next(), None);
    }
}

proptest! {
    #![proptest_config(crate::property::config(256))]

    #[test]
    fn any_line_survives_parsing_and_quoting(
        launcher in prop::sample::select(vec!["orterun", "mpiexec.hydra", "srun", "jsrun", "app"]),
        rest in prop::collection::vec(prop::sample::select(vec![
            "app", "-n", "2", "-N2", "-lKn", "--mca", "-genv", "-genv=A", "A=1", ":", "--", "-", "", "-é", "-lé",
            "--x=é=", "-H", "n[1-", "nice", "taskset", "it's", "$(x)", "-wdir", "-f", "--out",
        ]), 0..9),
    ) {
        let words: Vec<_> = [launcher].into_iter().chain(rest).map(String::from).collect();
        let folder = folder();
        let plan = plan_of(&folder, &words);
        prop_assert_eq!(&plan.words(), &words);
        prop_assert_eq!(&plan.changed(&Change::default()), &plan);
        prop_assert_eq!(shlex::split(&join(&words)).unwrap(), words);
        prop_assert!(parts(&plan.invocation).iter().all(|part| part.at < part.end));
    }

    /// Every value is the name of a program on the PATH, which is what misleads a guess.
    #[test]
    fn the_program_is_the_right_word_or_none(
        launcher in prop::sample::select(vec!["orterun", "mpiexec.hydra", "srun"]),
        picks in prop::collection::vec((any::<prop::sample::Index>(), 0..4usize), 0..6),
    ) {
        use super::options::Arity;
        let folder = folder();
        let syntax = plan(&folder, launcher).launcher().syntax.unwrap();
        let all: Vec<_> = syntax.all().flat_map(|known| known.names().map(move |name| (name, known))).collect();
        let mut words = vec![launcher.to_owned()];
        let mut sure = true;
        for (index, cut) in picks {
            let (name, known) = index.get(&all);
            let typed = &name[..name.len().saturating_sub(cut).max(1)];
            // Cut short, it may be another option's whole name.
            let known = syntax.find(typed).filter(|_| typed != *name).unwrap_or(*known);
            sure &= typed == *name && known.arity != Arity::Varies && known.role != Role::ProgramFile;
            words.push(format!("{}{typed}", if typed.len() == 1 { "-" } else { "--" }));
            let values = match known.arity {
                Arity::One => 1,
                Arity::Two | Arity::Assignment => 2,
                Arity::None | Arity::Optional | Arity::Varies => 0,
            };
            words.extend(vec!["node".to_owned(); values]);
        }
        words.extend(["app", "-n", "node"].map(String::from));
        let invocation = plan_of(&folder, &words).invocation;
        match parts(&invocation).first() {
            Some(part) => prop_assert_eq!(&invocation.program[part.at..], ["app", "-n", "node"]),
            None => prop_assert!(!sure),
        }
    }
}
