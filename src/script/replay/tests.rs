use std::fs;
use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;
use tempfile::TempDir;

use super::*;
use crate::case::Resource;

/// A job's folder.
pub(in crate::script) struct Folder(TempDir);

impl Folder {
    pub(in crate::script) fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            let path = folder.0.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, text).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        folder
    }

    pub(in crate::script) fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub(in crate::script) fn replay(&self, text: &str) -> Replay {
        let script = Script {
            text: text.into(),
            arguments: vec!["case 7".into(), "4".into()],
            ..Script::default()
        };
        let environment = [("PATH", "/usr/bin:/bin"), ("HOME", self.path())];
        let environment = environment.map(|(name, value)| (name.into(), value.into()));
        replay(&script, &environment.into(), self.path())
    }

    fn only_launch(&self, text: &str) -> Launch {
        let mut replay = self.replay(text);
        assert_eq!(replay.launches.len(), 1, "{text}\n{:?}", replay.stopped);
        replay.launches.remove(0)
    }

    /// Every path, with a file's contents.
    fn contents(&self) -> Vec<(PathBuf, Option<Vec<u8>>)> {
        let entries = walkdir::WalkDir::new(self.path()).sort_by_file_name();
        let paths = entries.into_iter().map(|entry| entry.unwrap().into_path());
        paths
            .map(|path| (path.clone(), fs::read(path).ok()))
            .collect()
    }
}

fn usual_folder() -> Folder {
    Folder::with(&[
        ("run/in", "a\nb\n"),
        ("tls", "rc\n"),
        ("env/vars.sh", "touch made"),
        ("ml", "touch made"),
        ("cat", "touch made"),
        ("vars", "# c\nUCX_TLS=rc\n"),
        (
            "env.sh",
            "touch made\nset_it() { export UCX_TLS=$1; }\nset_it ${1:-rc}\nreturn\nUCX_TLS=x",
        ),
        (
            "run/own.sh",
            "D=$(cd \"$(dirname \"${BASH_SOURCE[0]:-$0}\")/..\" && pwd); export UCX_TLS=$(<$D/tls)",
        ),
        (
            "modules/fabric",
            "#%Module\nsetenv UCX_TLS rc\nprepend-path LD_LIBRARY_PATH /opt/a\n",
        ),
    ])
}

#[test]
fn the_environment_is_what_bash_would_make() {
    let folder = usual_folder();
    for text in [
        "export UCX_TLS=rc\nsrun -n 4 app",
        "\u{feff}#!/bin/bash\r\nset -euo pipefail\r\nexport UCX_TLS=rc\r\nsrun -n 4 \\\r\n app\r\n",
        "#!/bin/sh\nUCX_TLS=rc; export UCX_TLS; srun -n $2 app",
        "RUN='srun -n 4'; UCX_TLS=rc $RUN app",
        "time env UCX_TLS=rc srun -n $((2 * 2)) app >out 2>&1 | tee log",
        "time { export UCX_TLS=rc; true; }\ntime (srun -n 4 app)",
        "set -a; . ./vars; set +a; o=(-n 4); exec srun \"${o[@]}\" app",
        "export $(grep -v '^#' vars | xargs); srun >out -n 4 app <run/in &\nwait",
        "source env.sh rc; srun -n `wc -l <run/in | sed s/2/4/` app",
        "source run/own.sh\nsrun -n 4 app",
        "go() { local n=$1; shift; srun -n $n \"$@\"; }\nexport UCX_TLS=$(cat tls)\ngo 4 app",
        "if [ -f none ]; then exit 1; elif [[ $1 == case* ]]; then export UCX_TLS=rc; else exit; fi\nsrun -n 4 app",
        "case $2 in 1|2) UCX_TLS=a;; [3-5]) export UCX_TLS=rc;; *) exit;; esac; srun -n 4 app",
        "n=0; for i in 1 2 3; do n=$((n+1)); [ $i = 2 ] && break; done\nwhile read l; do ((n++)); done <run/in\nUCX_TLS=rc srun -n $n app",
        "for ((i = 0; i < 4; i++)); do :; done; (export UCX_TLS=no); export UCX_TLS=${UCX_TLS:-rc}; srun -n $i app",
        "cat >in <<END\nexport UCX_TLS=no\n$(touch made)\nEND\neval \"export UCX_TLS=rc\"\nsrun -n 4 app",
        "prepare || { echo failed >&2; exit 1; }\nexport UCX_TLS=rc\nmkdir -p run && cd run && srun -n 4 app",
        "export UCX_TLS=rc STAMP=$(date)\nif ! prepare; then exit; fi\nprepare && srun -n 4 app\necho $? >status",
        "prepare\nif [ $? -ne 0 ]; then exit 1; fi\necho \"at $(date)\"; export UCX_TLS=\"$(echo r) $(echo c)\"; UCX_TLS=${UCX_TLS/ /}; srun -n 4 app",
        "until [ -f done ]; do sleep 1; done; UCX_TLS=rc srun -n 4 app",
        "source /usr/share/modules/init/bash\nmodule use modules\nmodule load fabric\nmodule list\nsrun -n 4 app",
    ] {
        let launch = folder.only_launch(text);
        assert_eq!(launch.not_replayed, None, "{text}");
        assert_eq!(launch.plan.words(), ["srun", "-n", "4", "app"], "{text}");
        let value = launch.plan.environment.get("UCX_TLS");
        assert_eq!(value.map(String::as_str), Some("rc"), "{text}");
    }
    assert_eq!(folder.contents().len(), usual_folder().contents().len());
}

#[test]
fn what_depends_on_a_step_is_not_replayed() {
    let folder = usual_folder();
    for (text, reason) in [
        (
            "export UCX_TLS=$(choose)",
            "line 1: `choose` is not run again, and UCX_TLS",
        ),
        ("x=$(choose)\nexport UCX_TLS=${x%%_*}", "line 1: `choose`"),
        (
            "N=$(nproc); OPTIONS=-n$((N * 2))",
            "`nproc` is not run again, and the launch line",
        ),
        ("OPTIONS=-n$(count | head -1)", "`count`"),
        (
            "\nif has_ib; then export UCX_TLS=rc; fi",
            "line 2: `has_ib`",
        ),
        (
            "case $(hostname) in a*) export UCX_TLS=rc;; esac",
            "`hostname`",
        ),
        ("[ \"$(kind)\" = ib ] && export FI_PROVIDER=verbs", "`kind`"),
        ("has_ib && ulimit -n 99", "`has_ib`"),
        (
            "f() { has_ib && return; export UCX_TLS=tcp; }; f",
            "`has_ib`",
        ),
        (
            "read UCX_TLS < <(choose); export UCX_TLS",
            "process substitution",
        ),
        ("export TMPDIR=/tmp/$$", "$$ is not what it was"),
        ("mkdir new; cd new", "`cd new` fails"),
        ("cd $(dirname $0)", "a copy of the script"),
        ("source gone.sh", "gone.sh cannot be read"),
        ("module load gone", "`module load gone` fails"),
        ("eval \"$(setup)\"", "`setup`"),
        ("export $(setup)", "`setup`"),
        (
            "list >hosts; OPTIONS=--nodefile=hosts",
            "names hosts, which the script writes",
        ),
    ] {
        let launch = folder.only_launch(&format!("{text}\nsrun $OPTIONS app"));
        let found = launch.not_replayed.unwrap_or_default();
        assert!(found.contains(reason), "{text}: {found}");
    }
    let either = folder
        .replay("if has_ib; then srun a; else srun b; fi")
        .launches;
    assert_eq!(
        either.iter().filter(|it| it.not_replayed.is_some()).count(),
        2
    );
}

#[test]
fn a_script_that_cannot_be_followed_says_why() {
    for (text, reason) in [
        ("#!/bin/tcsh\nsrun app", "a tcsh script"),
        ("#!/usr/bin/env python3\n", "a python3 script"),
        ("\nif true; then\nsrun app", "line 2: its syntax"),
        ("f() { f; }; f; srun app", "nested too deeply"),
        (
            "[ -f input ] || exit 1\nsrun app",
            "line 1: the script ends here",
        ),
        ("./run.sh", "no line of it starts the launcher"),
    ] {
        let (replay, mut script) = (Folder::with(&[]).replay(text), Script::default());
        assert!(replay.launches.is_empty(), "{text}");
        replay.record(None, &mut script);
        assert!(
            script.not_replayed.as_ref().unwrap().contains(reason),
            "{script:?}"
        );
    }
}

#[test]
fn each_launch_has_its_line_limits_and_output_files() {
    let folder = usual_folder();
    let replay = folder.replay(
        "srun first 2>&1 | tee -a one | sort >two\nulimit -n 77\ncd run; exec 2>errors\n\
         for x in a b; do\n  mpiexec -n 2 app $x >$x.out\ndone\nmpiexec --version",
    );
    let summary = |launch: &Launch| {
        let files = launch.output_files.join(" ").replace(folder.path(), "");
        let is_low = launch.plan.limits[&Resource::Nofile].soft == Some(77);
        format!("{} {is_low} {files}", launch.line)
    };
    let found: Vec<_> = replay.launches.iter().map(summary).collect();
    let wanted = [
        "1 false /one /two",
        "5 true /run/a.out /run/errors",
        "5 true /run/b.out /run/errors",
    ];
    assert_eq!(found[..3], wanted);
    assert_eq!(replay.find(&replay.launches[2].plan.invocation), Some(2));
}

#[test]
fn settings_are_placed_at_their_lines() {
    let text = "#!/bin/bash -l\n. /usr/share/modules/init/bash; module use modules\nmodule load fabric\n\
        prepare\nsource env.sh tcp\nFI_PROVIDER=x\nexport FI_PROVIDER\nPSM3_NIC=a srun app";
    let folder = usual_folder();
    fs::write(format!("{}/.profile", folder.path()), "\nexport HWLOC_X=1").unwrap();
    let mut script = Script {
        path: Some("/a/job.sh".into()),
        ..Script::default()
    };
    folder.replay(text).record(Some(0), &mut script);
    let place = |name, entry| script.place_of(script.setting(name, entry).unwrap());
    assert_eq!(place("LD_LIBRARY_PATH", Some("/opt/a")), "job.sh:3");
    assert_eq!(place("UCX_TLS", None), "env.sh:2 (sourced at job.sh:5)");
    assert_eq!(place("FI_PROVIDER", None), "job.sh:6");
    assert_eq!(place("PSM3_NIC", None), "job.sh:8");
    assert_eq!(
        place("HWLOC_X", None),
        format!("{}/.profile:2", folder.path())
    );
    assert_eq!(script.replayed_lines, "2-3,5-8");
    assert_eq!(script.not_replayed, None);
}

const EFFECTS: &[&str] = &[
    "touch made",
    "echo x >made",
    ">made",
    ": >>tls",
    "rm tls",
    "cp tls made",
    "mkdir made",
    "sed -i s/r/x/ tls",
    "sed 'w made' tls",
    "sort -o made tls",
    "uniq tls made",
    "awk 'BEGIN { print >\"made\" }'",
    "awk 'BEGIN { system(\"touch made\") }'",
    "echo made | xargs touch",
    "tee made <tls",
    "exec 3>made",
    "cat <>made",
    "source env.sh",
    "trap 'touch made' EXIT",
    "env touch made",
    "command touch made",
    "bash env.sh",
    "srun -o made touch made",
    "printf x &>made",
    "export A=1 >made",
    "[ a > made ]",
    "mapfile -c1 -C 'touch made' <tls",
    "x='a[$(touch made)]'; echo $((x)); let x",
    "cat <<END >made\nx\nEND\n:",
    "PS4='$(touch made)'; set -x; :",
    "exec touch made",
    "./ml train; PATH=.:$PATH; ml train; cat tls",
    "source env/vars.sh",
    "declare -a A='($(touch made))'",
];

#[test]
fn no_kind_of_side_effect_happens() {
    let folder = usual_folder();
    let before = folder.contents();
    for effect in EFFECTS {
        for text in [effect.to_string(), format!("A=$( {effect} )")] {
            folder.replay(&text);
            assert_eq!(folder.contents(), before, "{text}");
        }
    }
}

/// Scripts with a side effect in every place where bash allows a command.
fn working_script() -> impl Strategy<Value = String> {
    let places = vec![
        "@; @",
        "@ && @",
        "@ || @",
        "@ | cat",
        "cat tls | @",
        "@ &\n:",
        "( @ )",
        "{ @; } >made",
        "A=$( @ )",
        "A=`@`",
        "export A=\"x $( @ )\"",
        "echo ${U:-$( @ )}",
        "echo \"${U:-'$( @ )'}\"",
        "A=( $( @ ) )",
        "A[$( @ )]=1",
        "echo $(( $( @ ) + 1 ))",
        "cat <( @ )",
        "cd $( @ )",
        "[[ a =~ $( @ ) ]]",
        "[ -n \"$( @ )\" ]",
        "echo ${PATH/$( @ )/x}",
        "echo ${PATH#`@`}",
        "case $( @ ) in $( @ )) @;; esac",
        "if @; then @; else @; fi",
        "while @; do break; done",
        "for i in 1 $( @ ); do @; done",
        "f() { @; }; f",
        "cd() { @; }; cd /",
        "eval \"@\"",
        "read a <<<$( @ )",
        "read a <<END\n$( @ )\nEND\n:",
        "srun app $( @ ) >$( @ )",
        "! @",
        "time @",
        "A=$( @ ) true",
        "((a = $( @ )))",
        "coproc @",
        "echo $\\\n( @ )",
    ];
    let effect = prop::sample::select(EFFECTS).prop_map(String::from);
    effect.prop_recursive(3, 8, 2, move |inner| {
        let place = prop::sample::select(places.clone());
        (place, inner.clone(), inner)
            .prop_map(|(place, a, b)| place.replacen('@', &a, 1).replace('@', &b))
    })
}

proptest! {
    #![proptest_config(crate::property::config(256))]

    #[test]
    fn no_step_ever_runs(lines in prop::collection::vec(working_script(), 1..3)) {
        let folder = usual_folder();
        let before = folder.contents();
        folder.replay(&lines.join("\n"));
        prop_assert_eq!(folder.contents(), before);
    }
}
