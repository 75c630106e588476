//! Fixes in batch scripts, applied and submitted on real Slurm. `scripts/test.sh --all` runs these.

use crate::Place::Slurm;
use crate::{cure, script};

/// `fix FIELD` prints a field of the cure in `$HOME/report.json`, and `idle` waits for all jobs.
const HELPERS: &str = r#"
    fix() { python3 -c 'import json, sys; print(json.load(sys.stdin)["findings"][0]["fixes"][0][sys.argv[1]])' $1 <$HOME/report.json; }
    is_idle() { [ -z "$(squeue -h)" ]; }
    idle() { await is_idle; }
"#;

#[test]
#[ignore = "needs root and Slurm"]
fn the_rerun_line_submits_the_same_job_and_the_diff_applies() {
    let printed = script(
        Slurm,
        &format!(
            r#"{HELPERS} mkdir 'my run'; cd 'my run'
cat >job.sh <<'END'
#!/bin/bash
#SBATCH -o %x.out
echo "$SLURM_JOB_NAME $1 $SLURM_NNODES ${{PWD##*/}}" | tee -a prepared
export UCX_TLS=rc
srun --mpi=pmi2 $BIN/mpich >/dev/null && echo started
END
cp job.sh ../original
"$TOOL" --verify -o ../report.json -- sbatch -Q -N2 job.sh 'case 7' >/dev/null
cat ../report.json; wc -l <prepared
(cd /; sh -c "$(fix rerun)"); idle; cat job.sh.out; cmp job.sh ../original
fix diff | patch -s; sbatch -Q -W -N2 job.sh again; cat job.sh.out"#
        ),
    );
    let report = printed.expect(&[
        "1",
        "job.sh case 7 2 my run",
        "started",
        "job.sh again 2 my run",
        "started",
    ]);
    let keep = cure(report)["keep"].as_str().unwrap();
    assert!(keep.ends_with(" it at job.sh:4."), "{keep}");
    assert_eq!(report["case"]["batch"]["script"]["replayed_lines"], "4-5");
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_script_without_its_file_is_fixed_from_the_saved_text() {
    let printed = script(
        Slurm,
        &format!(
            r#"{HELPERS} line="srun --mpi=pmix $BIN/mpich | sort"
printf '#!/bin/sh\n%s\n' "$line" >job.sh
for job in "$(sbatch --parsable -W -N2 -o out.%j job.sh)" "$(sbatch --parsable -W -N2 -o out.%j --wrap "$line")"; do
    echo 'touch edited' >job.sh
    "$TOOL" --verify -o report.json job $job >/dev/null; cat report.json
    said=$(sh -c "$(fix rerun)"); idle; grep -c 'of 2' out.${{said##* }}
done
ls edited"#
        ),
    );
    printed.expect(&["2", "2"]);
    for (report, place) in printed.reports.iter().zip(["job.sh:2", "script:4"]) {
        let fix = cure(report);
        assert_eq!(fix["keep"], format!("Change the launch line at {place}."));
        assert!(
            fix["diff"].to_string().contains("+srun --mpi=pmi2 /"),
            "{fix}"
        );
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_setting_that_a_step_computes_leaves_the_fix_untried() {
    let printed = script(
        Slurm,
        r#"printf '#!/bin/sh\necho ran >>work; echo rc\n' >choose; chmod +x choose
printf '#!/bin/bash\nexport UCX_TLS=$(./choose)\nsrun --mpi=pmi2 $BIN/mpich\n' >job.sh
doctor --verify job $(sbatch --parsable -W -N2 job.sh); runs"#,
    );
    let report = printed.expect(&["status 1", "runs 1"]);
    let reason = report["case"]["batch"]["script"]["not_replayed"].to_string();
    assert!(
        reason.contains("line 2: `choose` is not run again"),
        "{reason}"
    );
    let fixes = report["findings"][0]["fixes"].as_array().unwrap();
    assert!(!fixes.is_empty() && fixes.iter().all(|fix| fix["trial"] == "untried"));
}

/// A module makes Open MPI fail, and the script sends the launch's output to a file.
const LAMMPS: &str = r#"mkdir modules run; cd run
printf '#%%Module\nsetenv OMPI_MCA_pml cm\n' >../modules/fabric
cat >job.sh <<'END'
#!/bin/bash
#SBATCH -N2 -J melt
set -e
source /usr/share/modules/init/bash
module use $HOME/modules
module load fabric
cd $SLURM_SUBMIT_DIR
echo "job $SLURM_JOB_ID" >>history
cat >in.melt <<INPUT
lattice fcc 0.8442
region box block 0 4 0 4 0 4
create_box 1 box
create_atoms 1 box
mass 1 1.0
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0
run 10
INPUT
srun --mpi=pmix lmp -in in.melt >melt.$SLURM_JOB_ID.log 2>&1
gzip log.lammps
END
checksum() { find . -printf '%p %T@\n' -type f -exec cksum {} \; | sort | cksum; }"#;

#[test]
#[ignore = "needs root, Slurm and LAMMPS"]
fn a_lammps_job_is_cured_both_ways_and_trials_change_nothing() {
    let printed = script(
        Slurm,
        &format!(
            r#"{HELPERS} {LAMMPS}
"$TOOL" --verify -o ../report.json -- sbatch -Q job.sh >/dev/null; cat ../report.json
ls | xargs; wc -l <history
before=$(checksum)
(cd /; "$TOOL" --verify -o ~/report.json job 1 >/dev/null); cat ../report.json
[ "$(checksum)" = "$before" ] && echo unchanged
sh -c "$(fix rerun)" >/dev/null; idle; zgrep -o 'on 2 procs for 10 steps' log.lammps.gz"#
        ),
    );
    printed.expect(&[
        "history in.melt job.sh melt.1.log slurm-1.out",
        "1",
        "unchanged",
        "on 2 procs for 10 steps",
    ]);
    assert_eq!(printed.reports.len(), 2);
    for report in &printed.reports {
        let keep = cure(report)["keep"].as_str().unwrap();
        assert!(keep.ends_with(" it at job.sh:6."), "{keep}");
        let script = &report["case"]["batch"]["script"];
        assert_eq!(script["replayed_lines"], "4-7,19");
    }
}
