//! Ranks in real Apptainer, Charliecloud and Podman containers.

use std::path::Path;

use crate::Place::Slurm;
use crate::{Printed, cure, ranks, script};

/// Makes `box`, an empty tree that borrows this machine's /usr, with programs in its /opt.
const IMAGE: &str =
    "mkdir -p box/{usr,etc/alternatives,etc/openmpi,tmp,proc,sys,dev,opt,ch,run,home}
    for folder in bin lib lib64; do ln -s usr/$folder box/; done
    touch box/etc/{hosts,resolv.conf}; cp /etc/{ld.so.cache,passwd,group} box/etc/
    mpicc.mpich $WORKER -o box/opt/worker; cp $BIN/{openmpi,mpich} box/opt/";

/// Runs `text` where `doctor` and `user` are not root, and `$APPTAINER box` starts the image.
fn unprivileged(text: &str) -> Option<Printed> {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("apptainer");
    if !prefix.join("bin/apptainer").exists() {
        crate::places::skip("Apptainer is not installed");
        return None;
    }
    let setup = format!(
        r#"{UNPRIVILEGED}
        mkdir apptainer; mount --bind {prefix} apptainer
        {IMAGE}
        mkdir -p box/$PWD box/.singularity.d/env
        PATH=$PATH:$PWD/apptainer/bin
        APPTAINER="apptainer -s exec -B /usr,/etc/alternatives,/etc/openmpi,$TMPDIR"
        user() {{ as 1001 env USER=user1001 "$@"; }}
        doctor() {{ user "$TOOL" --format json "$@" | tee report.json; echo "status ${{PIPESTATUS[0]}}"; }}
        {RERUN}"#,
        UNPRIVILEGED = crate::robustness::UNPRIVILEGED,
        prefix = prefix.display(),
    );
    Some(script(Slurm, &format!("{setup}\n{text}")))
}

/// `rerun` pastes the last report's cure, and counts the ranks that were in a world of two.
const RERUN: &str = r#"rerun() {
    user sh -c "$(jq -r '.findings[0].fixes[0].rerun' report.json)" | grep -c ' of 2'; }"#;

/// Runs `text` where `$PODMAN box` starts the image. Podman without root needs subordinate ids.
fn with_podman(text: &str) -> Printed {
    let setup = format!(
        r#"{IMAGE}
        mount -t tmpfs cgroup /sys/fs/cgroup
        mount -t tmpfs state /var/lib
        PODMAN="podman --storage-driver=vfs --events-backend=none --cgroup-manager=cgroupfs
            --runtime-flag=cgroup-manager=disabled run --rm --cgroups=no-conmon
            --network=host -v /usr:/usr -v /etc/alternatives:/etc/alternatives -v /etc/openmpi:/etc/openmpi"
        user() {{ "$@"; }}
        doctor() {{ "$TOOL" --format json "$@" | tee report.json; echo "status ${{PIPESTATUS[0]}}"; }}
        {RERUN}"#
    );
    script(Slurm, &format!("{setup}\n{text}"))
}

#[track_caller]
fn assert_says(report: &serde_json::Value, id: &str, words: &str) {
    let finding = &report["findings"][0];
    assert_eq!(finding["id"], id, "{finding:#}");
    assert!(finding.to_string().contains(words), "{finding:#}");
}

#[test]
#[ignore = "needs root and Apptainer"]
fn a_healthy_container_is_followed_and_can_be_checked() {
    let text = r#"printf '#!/bin/sh\necho "by $APPTAINER_COMMAND" >&2; exec /opt/openmpi "$@"\n' >box/.singularity.d/runscript
        chmod +x box/.singularity.d/runscript
        doctor -- $OMPI $APPTAINER box /opt/openmpi
        doctor -- $OMPI sh -c "$APPTAINER box /opt/openmpi"
        doctor -- $OMPI ${APPTAINER/exec/run} box
        doctor check -- $OMPI $APPTAINER box"#;
    if let Some(printed) = unprivileged(text) {
        printed.expect(&["status 0"; 4]);
        assert_eq!(printed.stderr.matches("rank 1 of 2").count(), 3);
        assert_eq!(printed.stderr.matches("by run").count(), 2);
        assert!(!printed.stderr.contains("preload"), "{}", printed.stderr);
        for report in &printed.reports {
            assert_eq!(ranks(report), ["ready 0-1"]);
        }
    }
}

#[test]
#[ignore = "needs root and Apptainer"]
fn an_image_that_cannot_run_the_tool_is_left_untouched() {
    // It has musl and no glibc. The program prints its environment and its descriptors.
    let text = r#"mkdir -p musl/{bin,lib,etc,proc,sys,dev,tmp}; cp /bin/busybox musl/bin/sh
        cp -L /lib/ld-musl-* musl/lib/
        echo 'int main(int c, char **v, char **e) { for (; *e; e++) if (strstr(*e, "PRELOAD") || strstr(*e, "DOCTOR")) puts(*e);
            for (int fd = 100; fd < 1000; fd++) if (fcntl(fd, 1) >= 0) printf("%d\n", fd); puts("done"); return 7; }' |
            musl-gcc -w -include string.h -xc - -o musl/bin/app
        user $MPICH apptainer -s exec musl /bin/app | sort >alone
        user "$TOOL" --output musl.json -- $MPICH apptainer -s exec musl /bin/app | sort | diff alone -
        grep -c done alone; cat musl.json"#;
    if let Some(printed) = unprivileged(text) {
        let report = printed.expect(&["2"]);
        assert_eq!(report["case"]["run"]["exit_code"], 7);
        assert!(report["case"]["run"]["unwatched"].is_string());
    }
}

#[test]
#[ignore = "needs root and Apptainer"]
fn a_fix_is_proven_inside_a_container_that_a_script_starts() {
    // Each rank has a user namespace of its own, which keeps UCX from the other's memory.
    let text = r#"doctor --verify -- $MPICH $APPTAINER box /opt/worker; runs
        printf '#!/bin/sh\necho ran >>wrapper\nexec %s box /opt/mpich\n' "$APPTAINER" >wrap.sh; chmod +x wrap.sh
        doctor --verify -- $MPICH ./wrap.sh; wc -l <wrapper; rerun"#;
    if let Some(printed) = unprivileged(text) {
        cure(printed.expect(&["status 1", "runs 0", "status 1", "2", "2"]));
    }
}

#[test]
#[ignore = "needs root and Apptainer"]
fn a_setting_is_traced_to_the_image() {
    let text = r#"echo 'export OMPI_MCA_pml=absent' | tee box/.singularity.d/env/90-environment.sh | cut -c8- >box/ch/environment
        doctor --verify -- $OMPI $APPTAINER box /opt/openmpi; rerun
        touch box/.singularity.d/env/99-base.sh
        doctor --verify -- $OMPI $APPTAINER box /opt/openmpi; rerun
        mkdir -p box/$TMPDIR
        doctor --verify -- $OMPI ch-run --join -b /usr -b /etc/alternatives -b /etc/openmpi -b $TMPDIR --set-env ./box -- /opt/openmpi
        rerun"#;
    if let Some(printed) = unprivileged(text) {
        printed.expect(&["status 1", "2"].repeat(3));
        // Only an image with that file heeds the runtime's option.
        assert!(
            cure(&printed.reports[0])["rerun"]
                .to_string()
                .contains("env -u OMPI_MCA_pml")
        );
        assert!(
            cure(&printed.reports[1])["rerun"]
                .to_string()
                .contains("--env=OMPI_MCA_pml=")
        );
        for (report, file) in printed.reports.iter().zip([
            "90-environment.sh:1",
            "90-environment.sh:1",
            "ch/environment:1",
        ]) {
            assert!(
                report["findings"][0].to_string().contains(file),
                "{:#}",
                report["findings"]
            );
        }
    }
}

#[test]
#[ignore = "needs root and Apptainer"]
fn a_launch_inside_one_container_is_cured() {
    let text = r#"echo 'export UCX_TLS=rc' >box/.singularity.d/env/90-environment.sh
        doctor --verify -- $APPTAINER box $MPICH /opt/worker
        doctor --verify -- $APPTAINER box /opt/worker; runs
        echo 'export OMPI_MCA_pml=absent' >box/.singularity.d/env/90-environment.sh
        doctor --verify -- $APPTAINER box $OMPI /opt/openmpi; rerun
        doctor --verify -- $APPTAINER box $OMPI --new-option /opt/openmpi"#;
    if let Some(printed) = unprivileged(text) {
        printed.expect(&[
            "status 1", "status 1", "runs 0", "status 1", "2", "status 1",
        ]);
        assert_eq!(printed.reports[3]["case"]["trials"][0]["result"], "refused");
        for (report, ranks) in printed.reports.iter().zip(["2 of 2", "1 of 1", "2 of 2"]) {
            assert!(cure(report)["trial_note"].to_string().contains(ranks));
        }
    }
}

#[test]
#[ignore = "needs root and Podman"]
fn podman_hides_the_launcher_until_it_is_told_to_share() {
    let printed =
        with_podman("doctor --verify -- $OMPI $PODMAN --rootfs $PWD/box /opt/openmpi; rerun");
    let report = printed.expect(&["status 1", "2"]);
    assert_says(report, "container-hides-launcher", "--env-host");
}

#[test]
#[ignore = "needs root and Podman"]
fn podman_ranks_that_cannot_see_each_other_get_one_pid_namespace() {
    let printed = with_podman(
        "doctor --verify -- $OMPI $PODMAN --env-host --ipc=host -v $TMPDIR:$TMPDIR --rootfs $PWD/box /opt/openmpi
        rerun",
    );
    let report = printed.expect(&["status 1", "2"]);
    assert_says(report, "container-isolates-ranks", "--pid=host");
}
