//! Ranks in a real Apptainer container, started by an ordinary user.

use std::path::Path;

use crate::Place::Slurm;
use crate::{Printed, cure, script};

/// Runs `text` where `$BOX PROGRAM` runs a program in a container, and `doctor` is not root.
fn with_container(text: &str) -> Option<Printed> {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("apptainer");
    if !prefix.join("bin/apptainer").exists() {
        crate::places::skip("Apptainer is not installed");
        return None;
    }
    // The image is an empty tree that borrows this machine's /usr.
    let setup = format!(
        r#"{UNPRIVILEGED}
        mkdir apptainer; mount --bind {prefix} apptainer
        mkdir -p box/{{usr,etc/alternatives,etc/openmpi,tmp,proc,sys,dev,opt}}
        for folder in bin lib lib64; do ln -s usr/$folder box/; done
        touch box/etc/{{passwd,group,hosts}}; cp /etc/ld.so.cache box/etc/
        mpicc.mpich $WORKER -o box/opt/worker; cp $BIN/openmpi box/opt/
        PATH=$PATH:$PWD/apptainer/bin
        BOX="apptainer -s exec -B /usr,/etc/alternatives,/etc/openmpi,$TMPDIR $PWD/box"
        doctor() {{ as 1001 "$TOOL" --format json "$@"; echo "status $?"; }}"#,
        UNPRIVILEGED = crate::robustness::UNPRIVILEGED,
        prefix = prefix.display(),
    );
    Some(script(Slurm, &format!("{setup}\n{text}")))
}

#[test]
#[ignore = "needs root and Apptainer"]
fn a_healthy_container_is_left_alone_and_can_be_checked() {
    let text = "doctor -- $OMPI $BOX /opt/openmpi
        doctor -- $OMPI sh -c \"$BOX /opt/openmpi\"
        doctor check -- $OMPI $BOX";
    if let Some(printed) = with_container(text) {
        printed.expect(&["status 0"; 3]);
        assert_eq!(printed.stderr.matches("rank 1 of 2").count(), 2);
        assert!(!printed.stderr.contains("preload"), "{}", printed.stderr);
        assert_eq!(crate::ranks(&printed.reports[2]), ["ready 0-1"]);
    }
}

#[test]
#[ignore = "needs root and Apptainer"]
fn a_fix_is_proven_inside_the_container_or_not_at_all() {
    // Each rank has a user namespace of its own, which keeps UCX from the other's memory.
    let text = "doctor --verify -- $MPICH $BOX /opt/worker; runs
        doctor --verify -- $MPICH sh -c \"$BOX /opt/worker\"";
    if let Some(printed) = with_container(text) {
        let rerun = &cure(printed.expect(&["status 1", "runs 0", "status 1"]))["rerun"];
        assert!(rerun.to_string().contains("UCX_POSIX_USE_PROC_LINK=n"));
        let fix = &printed.reports[1]["findings"][0]["fixes"][0];
        assert!(fix["trial_note"].to_string().contains("cannot be followed"));
    }
}
