//! The ranks of a batch job: followed in one that we submit, and looked at in one that runs.

use crate::Place::Slurm;
use crate::{cure, ranks, script};

#[test]
#[ignore = "needs root and Slurm"]
fn a_submitted_script_cannot_tell_that_its_launches_are_followed() {
    let printed = script(
        Slurm,
        r#"echo 'greet() { echo hello; }' > site.sh; export BASH_ENV=$PWD/site.sh
        cat > job.sh <<END
#!/bin/bash
#SBATCH -N2
greet; echo \${BASH_ENV##*/} \$1
echo input | srun -N1 -n1 cat; srun -N1 -n1 sh -c 'exit 7' 2> /dev/null; echo "status \$?"
srun --mpi=pmi2 $BIN/mpich 2>&1 | sort
END
        sbatch -Q -W -o bare job.sh --wrap
        doctor -- sbatch -o followed job.sh --wrap; cmp bare followed; head -4 followed
        HOME=/proc doctor -- sbatch -o homeless job.sh --wrap; diff <(sed 2d bare) <(sed 2d homeless)"#,
    );
    let lines = [
        "status 0",
        "hello",
        "site.sh --wrap",
        "input",
        "status 7",
        "status 0",
    ];
    assert_eq!(ranks(printed.expect(&lines)), ["ready 0-1"]);
    assert!(printed.reports[1]["case"]["run"].is_null());
}

#[test]
#[ignore = "needs root and Slurm"]
fn the_launch_that_failed_is_found_among_several_and_cured_in_one_more_job() {
    let printed = script(
        Slurm,
        r#"launch="srun --mpi=pmi2 $BIN/mpich"
        doctor --verify -- sbatch -N2 --wrap "$launch; UCX_TLS=rc $launch; $launch"
        squeue -h -t all | wc -l"#,
    );
    let report = printed.expect(&["status 1", "2"]);
    assert_eq!(report["case"]["nodes"][0]["count"], 2);
    assert!(!report.to_string().contains("__batch"));
    cure(report);
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_running_job_is_told_to_be_stuck_or_at_work_and_goes_on() {
    let printed = script(
        Slurm,
        r#"habits mpich
        id=$(sbatch --parsable -N2 --wrap "UCX_RNDV_THRESH=8192 srun --mpi=pmi2 ./habits sleep")
        await test -s touched; sleep 11; doctor job $id
        for node in n1 n2; do on $node sh -c 'for tool in $(which eu-stack gdb); do mount --bind /dev/null $tool; done'; done
        doctor job $id
        touch go; await test -s work; rm touched
        id=$(sbatch --parsable -N2 --wrap "srun --mpi=pmi2 ./habits run 20")
        await test -s touched; sleep 3; doctor job $id
        has_ended() { [ -z "$(squeue -h)" ]; }; await has_ended; runs"#,
    );
    let stuck = printed.expect(&["status 1", "status 0", "status 0", "runs 4"]);
    assert_eq!(ranks(stuck), ["started 1", "in-init 0"]);
    assert!(
        stuck["findings"][0]["title"]
            .to_string()
            .contains("Rank 1 on n2")
    );
    assert!(
        stuck["case"]["nodes"]
            .to_string()
            .contains("UCX_RNDV_THRESH")
    );
    let blind = &printed.reports[1]["case"]["run"]["no_stacks"];
    assert!(
        blind.to_string().contains("of 2 ranks use a CPU"),
        "{blind}"
    );
    assert_eq!(printed.reports[2]["outcome"], "running");
}
