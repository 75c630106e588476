//! packaging/slurm/slurm-mail as the MailProg of a real slurmctld. `scripts/test.sh --all` runs these.

use crate::Place::Slurm;
use crate::Printed;

/// Runs `text` on the site that site.sh sets up, whose SlurmUser is `slurm_user`.
fn on_site(slurm_user: &str, text: &str) -> Printed {
    let root = env!("CARGO_MANIFEST_DIR");
    let setup = format!(
        "RECIPE='{root}/packaging/slurm/slurm-mail' SLURM_USER={slurm_user}
        . '{root}/tests/jobs/site.sh'"
    );
    crate::script(Slurm, &format!("{setup}\n{text}"))
}

/// What `verdict` says of a mail about `$BAD`.
const DIAGNOSED: &str = "[ucx-transport-not-available]";
/// What it says of a mail that is as Slurm gave it: `-s`, the subject and the recipient.
const PLAIN: &str = "3 lines";

#[test]
#[ignore = "needs root and Slurm"]
fn the_mail_about_a_failed_job_has_its_diagnosis() {
    for slurm_user in ["root", "slurm"] {
        on_site(
            slurm_user,
            r#"install -d -m 700 -o nobody private
            mailed -D private -o %x.%N.out -J 'a, Job_id=9 $(b)' --mail-user=me@example.org -n2 --wrap "$BAD"
            verdict; head -n 3 mail | sed 's/, Run time.*//'; tail -n 1 mail
            mailed -n2 --wrap "$GOOD"; verdict
            mailed --mail-type=BEGIN -n2 --wrap "$BAD"; verdict"#,
        )
        .expect(&[
            DIAGNOSED,
            "-s",
            "Slurm Job_id=1 Name=a, Job_id=9 $(b) Failed",
            "me@example.org",
            "To examine the script too, and try the fixes: mpi-doctor --verify job 1",
            PLAIN,
            PLAIN,
        ]);
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn the_mail_about_an_array_has_the_task_that_it_is_about() {
    on_site(
        "slurm",
        r#"script job.sh "if [ \$SLURM_ARRAY_TASK_ID = 1 ]; then $BAD; else $GOOD; fi"
        mailed -a 1-2%1 -n2 job.sh; verdict
        as_user sbatch -Q --mail-type=END,FAIL,ARRAY_TASKS -a 1-2%1 -n2 job.sh >/dev/null; await_mails 2
        for task in 1 2; do verdict "$(grep -l "Job_id=3_$task " /run/mails/*)"; done"#,
    )
    .expect(&[DIAGNOSED, DIAGNOSED, PLAIN]);
}

#[test]
#[ignore = "needs root and Slurm"]
fn the_mail_quotes_no_file_that_the_owner_cannot_read() {
    for slurm_user in ["root", "slurm"] {
        // The same link is followed once the file is the owner's, so it is the rights that decide.
        on_site(
            slurm_user,
            r#"as_user salloc -Q -n2 $BAD >/run/other.out 2>&1
            for owner in slurm nobody; do
                chown $owner /run/other.out; chmod 600 /run/other.out; touch /run/other.out
                mailed -o $owner.out --wrap "ln -sf /run/other.out $owner.out; exit 1"
                grep -q UCX mail && echo quoted || tr -s ' \n' ' ' <mail | grep -o 'Permission denied' | head -n 1
            done
            sbatch -Q --mail-type=FAIL -n2 --wrap "$BAD" >/dev/null; take_mail; verdict"#,
        )
        .expect(&["Permission denied", "quoted", PLAIN]);
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn the_mail_runs_no_code_of_the_owner_on_the_controller() {
    on_site(
        "slurm",
        r#"printf '%s\n' '#%Module' 'exec hostname >>/run/work/ran' >module
        script job.sh '. /usr/share/modules/init/bash' 'module load /run/work/module' "$BAD"
        mailed -n2 job.sh; verdict; sort -u ran
        as_user $TOOL --report job 1 >/dev/null; sort -u ran | xargs
        $TOOL --verify job 1 --read-only 2>&1 | grep -o '\--read-only forbids'"#,
    )
    // Without --read-only, the replay does load the module there.
    .expect(&[DIAGNOSED, "n1", "head n1", "--read-only forbids"]);
}

#[test]
#[ignore = "needs root and Slurm"]
fn the_mail_goes_out_whatever_becomes_of_the_diagnosis() {
    on_site(
        "slurm",
        r#"script $TOOL 'id -un; env | grep -c ^SLURM_JOB; printf "~v\n.\n\r~v\n"; yes | head -n 200000; exit 1'
        mailed --wrap false; sed -n '6,10p' mail | tr ' ' _; [ $(wc -c <mail) -lt 200000 ] && echo bounded
        script $TOOL 'echo half; kill -SEGV $$'; mailed --wrap false; verdict
        echo seconds=1 >>$SETTINGS
        script $TOOL 'trap "" TERM; exec sleep 901'; mailed --wrap false; verdict
        await sh -c '! pgrep -f "^sleep 901" >/dev/null'
        script $TOOL 'setsid sleep 902 & exit 1'; mailed --wrap false; verdict
        script $TOOL 'echo found; exit 1'; rm /etc/sudoers.d/mpi-doctor; mailed --wrap false; verdict
        $RECIPE --diagnose 1 2>&1; as_user $RECIPE --diagnose --verify 2>&1
        sinfo -h -t drain,down -o %N | wc -w"#,
    )
    .expect(&[
        "__nobody",
        "__0",
        "__~v",
        "__.",
        "__~v",
        "bounded",
        PLAIN,
        PLAIN,
        PLAIN,
        PLAIN,
        "slurm-mail: --diagnose is for the job's owner, not root",
        "slurm-mail: not a job's id: --verify",
        "0",
    ]);
}
