//! Fixes, made in real scripts.

use std::process::Command;

use super::replay::tests::Folder;
use super::*;
use crate::case::{BatchJob, Case, Change, Resource, Script};

fn change(toml: &str) -> Change {
    toml::from_str(toml).unwrap()
}

/// The script after `patch` has applied the fix's diff.
fn patched(text: &str, change: &Change) -> Option<String> {
    let folder = Folder::with(&[("job.sh", text), ("env.sh", "export UCX_TLS=rc")]);
    let path = format!("{}/job.sh", folder.path());
    let mut script = Script {
        path: Some(path.clone()),
        text: text.into(),
        ..Script::default()
    };
    let replay = folder.replay(text);
    replay.record(Some(0), &mut script);
    let case = Case {
        invocation: Some(replay.launches[0].plan.invocation.clone()),
        batch: Some(BatchJob {
            script: Some(script),
            ..BatchJob::default()
        }),
        ..Case::default()
    };
    std::fs::write(format!("{}/fix", folder.path()), diff(&case, change)?).unwrap();
    let mut patch = Command::new("patch");
    patch
        .args(["--binary", "-s", "-i", "fix"])
        .current_dir(folder.path());
    assert!(patch.status().unwrap().success(), "{text}");
    std::fs::read_to_string(path).ok()
}

#[test]
fn a_variable_is_changed_where_it_is_set_or_else_before_the_launch() {
    let (set, unset) = (change("set.UCX_TLS = 'a b'"), change("unset = ['UCX_TLS']"));
    for (text, after_set, after_unset) in [
        (
            "export UCX_TLS=rc # fast\nsrun app",
            "export UCX_TLS='a b' # fast\nsrun app",
            "srun app",
        ),
        (
            "\u{feff}cd .\r\nexport UCX_TLS=rc\r\nsrun app\r\n",
            "\u{feff}cd .\r\nexport UCX_TLS='a b'\r\nsrun app\r\n",
            "\u{feff}cd .\r\nsrun app\r\n",
        ),
        (
            "set -a\nUCX_TLS=rc B=2\nsrun app\n",
            "set -a\nUCX_TLS=rc B=2\nexport UCX_TLS='a b'\nsrun app\n",
            "set -a\nUCX_TLS=rc B=2\nunset UCX_TLS\nsrun app\n",
        ),
        (
            "if true; then\n  export UCX_TLS=rc\nfi\nsrun app\n",
            "if true; then\n  export UCX_TLS='a b'\nfi\nsrun app\n",
            "if true; then\n  unset UCX_TLS\nfi\nsrun app\n",
        ),
        (
            ". env.sh\n{\n  cd . && srun app\n}\n",
            ". env.sh\n{\n  export UCX_TLS='a b'\n  cd . && srun app\n}\n",
            ". env.sh\n{\n  unset UCX_TLS\n  cd . && srun app\n}\n",
        ),
        (
            "export UCX_TLS=rc\n. env.sh\ncd .; srun app\n",
            "export UCX_TLS=rc\n. env.sh\ncd .; export UCX_TLS='a b'; srun app\n",
            "export UCX_TLS=rc\n. env.sh\ncd .; unset UCX_TLS; srun app\n",
        ),
        (
            "UCX_TLS=rc srun app\n",
            "UCX_TLS='a b' srun app\n",
            "srun app\n",
        ),
        (
            "export UCX_TLS=rc; srun app\n",
            "export UCX_TLS='a b'; srun app\n",
            "unset UCX_TLS; srun app\n",
        ),
        (
            ". env.sh; srun app",
            ". env.sh; export UCX_TLS='a b'; srun app",
            ". env.sh; unset UCX_TLS; srun app",
        ),
    ] {
        assert_eq!(patched(text, &set).as_deref(), Some(after_set));
        assert_eq!(patched(text, &unset).as_deref(), Some(after_unset));
    }
    assert_eq!(patched(". env.sh && srun app\n", &unset), None);
}

#[test]
fn options_paths_and_limits_are_changed_in_place() {
    let mut limit = Change::default();
    limit.limits.insert(Resource::Nofile, "900".into());
    for (text, change, wanted) in [
        (
            "srun -n $2 \\\n  --mpi=none \\\n  $HOME/app >out\n",
            change("add_args = ['--mpi=pmix']"),
            Some("srun --mpi=pmix -n $2 \\\n  $HOME/app >out\n"),
        ),
        (
            "R='srun -l'\ntime $R -c $2 app | sort\n",
            change("remove_args = ['-c']"),
            Some("R='srun -l'\ntime $R app | sort\n"),
        ),
        (
            "R='srun -l'\n$R app\n",
            change("remove_args = ['-l']"),
            None,
        ),
        (
            "srun $HOME/app x\n",
            change("use_program = './other'"),
            Some("srun ./other x\n"),
        ),
        (
            "export LD_LIBRARY_PATH=/old:$LD_LIBRARY_PATH\nsrun app\n",
            change("remove_path.LD_LIBRARY_PATH = '/old'"),
            Some("srun app\n"),
        ),
        (
            "ulimit -n 20\nsrun app\n",
            limit,
            Some("ulimit -S -n 900\nsrun app\n"),
        ),
    ] {
        assert_eq!(patched(text, &change).as_deref(), wanted, "{text}");
    }
}

#[test]
fn a_containers_line_is_changed_among_variables() {
    let add = change("container = { add_args = ['--env=A=1'], remove_args = ['--cleanenv'] }");
    let prefix = change("container.unset = ['A']");
    for (change, line, fixed) in [
        (
            &add,
            "apptainer exec --cleanenv $I ./app $TWO",
            Some("apptainer exec --env=A=1 $I ./app $TWO"),
        ),
        (
            &add,
            r#"$RUN "$I" $PWD/app"#,
            Some(r#"$RUN --env=A=1 "$I" $PWD/app"#),
        ),
        (
            &prefix,
            "$RUN $I ./app in >out",
            Some("$RUN $I env -u A ./app in >out"),
        ),
        (&prefix, "$RUN $I ./app $TWO", None),
    ] {
        let script = |line| format!("I=a.sif RUN='apptainer exec' TWO='a b'\nsrun -n 2 {line}\n");
        assert_eq!(patched(&script(line), change), fixed.map(script), "{line}");
    }
}

#[test]
fn a_line_of_several_assignments_is_no_prefix_of_the_next() {
    for first in [
        "A=1 B=2",
        "A=1 B=2 C=3 # three",
        "A=0 C=1\nA=1 B=2\n",
        "true && A=1 B=2",
        "L=(x y) A=1 B=$((A + 1))",
    ] {
        let replay = Folder::with(&[]).replay(&format!("{first}\nsrun app $A $B\n"));
        let plan = &replay.launches[0].plan;
        assert_eq!(plan.invocation.program, ["app", "1", "2"], "{first}");
        assert!(!plan.environment.contains_key("B"), "{first}");
    }
    let replay = Folder::with(&[]).replay("false && A=1 B=2\nsrun app $A $B\n");
    assert_eq!(replay.launches[0].plan.invocation.program, ["app"]);
}
