//! Real faults in Debian's Open MPI and MPICH: each must be named, and its first fix must cure it.

use crate::Place::{Anywhere, Node, Pair};
use crate::places::job;

/// Each entry is a test: a job, then what must hold of the report on it.
macro_rules! faults {
    ($($name:ident: $job:expr => $($check:ident($($argument:expr),*)).+;)*) => {$(
        #[test]
        fn $name() {
            if let Some(verdict) = $job.diagnose() {
                verdict$(.$check($($argument),*))+;
            }
        }
    )*};
}

const OPEN_MPI: &str = "$OMPI $BIN/openmpi";
const MPICH: &str = "$MPICH $BIN/mpich";

// Nothing that is merely present may be blamed.
faults! {
    healthy_open_mpi: job(Anywhere, "", OPEN_MPI) => ended("ok").clears_start_up();
    healthy_mpich: job(Anywhere, "", MPICH) => ended("ok").clears_start_up();
    crash_after_start_up:
        job(Anywhere, "export UCX_TLS=sm,self; ulimit -S -n 256", "$MPICH $BIN/mpich crash")
        => ended("failed-later").clears_start_up();
    small_shm_beside_another_fault:
        job(Node, "mount -t tmpfs -o size=64m small /dev/shm; export UCX_TLS=rc", MPICH)
        => blames("ucx-no-transport", &["UCX_TLS=rc"]).omits("dev-shm-unusable");
    program_without_mpi: job(Anywhere, "", "$MPICH hostname")
        => ended("unknown").mentions("job-no-mpi-init", &["hostname"]);
    misspelt_setting: job(Anywhere, "export UCX_NET_DEVICE=lo", MPICH)
        => ended("ok").mentions("setting-misspelt", &["UCX_NET_DEVICES"]);
}

// Settings, wherever they are made.
faults! {
    ucx_transport_in_a_file: job(Anywhere, "echo UCX_TLS=dc > ucx.conf", MPICH)
        => blames("ucx-no-transport", &["ucx.conf:1"]).cures();
    ucx_transport_in_an_argument: job(Anywhere, "", "$MPICH -genv UCX_TLS self $BIN/mpich")
        => blames("ucx-no-transport", &["-genv UCX_TLS"]).cures();
    ucx_transport_and_the_messages_lost:
        job(Anywhere, "export UCX_TLS=self", "$MPICH sh -c 'exec $BIN/mpich >/dev/null 2>&1'")
        => blames("ucx-no-transport", &["UCX_TLS=self"]);
    ucx_device_absent: job(Anywhere, "export UCX_TLS=tcp UCX_NET_DEVICES=absent0", MPICH)
        => blames("ucx-no-transport", &["UCX_NET_DEVICES=absent0"]).cures();
    ucx_value_invalid: job(Anywhere, "export UCX_RNDV_THRESH=plenty", MPICH)
        => blames("ucx-value-invalid", &["UCX_RNDV_THRESH=plenty"]).cures();
    component_absent: job(Anywhere, "", "$OMPI --mca pml absent $BIN/openmpi")
        => blames("mca-component-unusable", &["--mca pml absent"]).cures();
    component_in_a_file:
        job(Anywhere, "mkdir .openmpi; echo 'coll = absent' > .openmpi/mca-params.conf", OPEN_MPI)
        => blames("mca-component-unusable", &["mca-params.conf:1"]).cures();
    btl_without_a_path: job(Anywhere, "export OMPI_MCA_btl=self", OPEN_MPI)
        => blames("ompi-btl-incomplete", &["OMPI_MCA_btl=self"]).cures();
    pmix_component_absent: job(Anywhere, "export PMIX_MCA_psec=absent", OPEN_MPI)
        => blames("mca-component-unusable", &["PMIX_MCA_psec"]).cures();
    interface_absent: job(Anywhere, "", "$MPICH -iface absent0 $BIN/mpich")
        => blames("interface-unusable", &["absent0"]).cures();
    prefix_stale: job(Anywhere, "export OPAL_PREFIX=$HOME/gone", OPEN_MPI)
        => blames("setting-prefix-stale", &["OPAL_PREFIX"]).cures();
    rank_variables_stale: job(Anywhere, "export PMI_FD=99 PMI_RANK=0 PMI_SIZE=2", "$BIN/mpich")
        => blames("setting-rank-variables-stale", &["PMI_FD"]);
    scheduler_variables_stale:
        job(Anywhere, "export PBS_JOBID=1 PBS_NODEFILE=$HOME/gone", MPICH)
        => blames("setting-scheduler-variables-stale", &["PBS_NODEFILE"]).cures();
    cpus_absent: job(Anywhere, "", "$OMPI --cpu-set 998,999 --bind-to core $BIN/openmpi")
        => blames("job-cpus-absent", &["--cpu-set 998,999"]).cures();
}

// The program, its libraries and its launcher.
faults! {
    open_mpi_launches_mpich: job(Anywhere, "", "$OMPI $BIN/mpich")
        => blames("launcher-from-other-mpi", &["MPICH", "mpiexec"]).cures();
    program_missing: job(Anywhere, "", "$MPICH ./absent")
        => blames("program-cannot-start", &["absent"]);
    library_damaged:
        job(Anywhere, "mkdir lib; : > lib/libucp.so.0; export LD_LIBRARY_PATH=$HOME/lib", MPICH)
        => blames("library-unloadable", &["lib/libucp.so.0"]).cures();
    library_shadowed: job(
        Anywhere,
        "mkdir lib; cc -shared -xc /dev/null -o lib/libucs.so.0; export LD_LIBRARY_PATH=$HOME/lib",
        MPICH,
    ) => blames("job-library-shadowed", &["LD_LIBRARY_PATH", "libucs.so.0"]).cures();
    rank_exits_before_init: job(Anywhere, "", "$MPICH $BIN/mpich quit").impatient()
        => blames("job-rank-skips-init", &["Rank 1", "status 0"]);
    rank_never_calls_init: job(Anywhere, "", "$MPICH $BIN/mpich stall").impatient()
        => ended("init-hung").blames("job-rank-skips-init", &["Rank 1", "never called"]);
}

// The node.
faults! {
    few_open_files: job(Anywhere, "ulimit -S -n 16", MPICH)
        => blames("node-limit-reached", &["ulimit -n"]).cures();
    small_files: job(Anywhere, "ulimit -S -f 8", MPICH)
        => blames("node-limit-reached", &["ulimit -f"]).cures();
    tmpdir_is_a_file: job(Anywhere, "touch file; export TMPDIR=$HOME/file", OPEN_MPI)
        => blames("tmpdir-unusable", &["TMPDIR"]).cures();
    shm_read_only: job(Node, "mount -t tmpfs -o ro none /dev/shm", MPICH)
        => blames("dev-shm-unusable", &["/dev/shm"]).cures();
    shm_read_only_and_the_messages_lost: job(
        Node,
        "mount -t tmpfs -o ro none /dev/shm",
        "$MPICH sh -c 'exec $BIN/mpich >/dev/null 2>&1'",
    ) => blames("dev-shm-unusable", &["/dev/shm"]);
    module_brings_another_launcher: job(
        Anywhere,
        r#"mkdir -p sw/bin; ln -s /usr/bin/mpirun.openmpi sw/bin/mpirun
            printf 'set root %s/sw\nprepend-path PATH $root/bin\n' $HOME >modulefile
            export LOADEDMODULES=other/1 _LMFILES_=$HOME/modulefile PATH=$HOME/sw/bin:$PATH"#,
        "mpirun --allow-run-as-root --oversubscribe -n 2 $BIN/mpich",
    ) => blames("launcher-from-other-mpi", &["module unload other/1"]);
    conda_brings_a_damaged_library: job(
        Anywhere,
        "mkdir -p env/lib; : > env/lib/libucp.so.0; export CONDA_PREFIX=$HOME/env LD_LIBRARY_PATH=$HOME/env/lib",
        MPICH,
    ) => blames("library-unloadable", &["conda deactivate"]);
    wrapper_sets_it: job(
        Anywhere,
        r#"printf '#!/bin/sh\nexport UCX_NET_DEVICES=absent$PMI_RANK\nexec "$@"\n' >bind.sh
            chmod +x bind.sh; export UCX_TLS=tcp"#,
        "$MPICH ./bind.sh $BIN/mpich",
    ) => blames("ucx-no-transport", &["bind.sh:2"]);
    umask_without_search_bit: job(
        Node,
        "umask 177; OMPI=\"setpriv --bounding-set=-dac_override,-dac_read_search $OMPI\"",
        OPEN_MPI,
    ) => blames("umask-locks-out-owner", &["umask 077"]);
    loopback_down: job(Node, "ip link set lo down", OPEN_MPI).impatient()
        => blames("node-loopback-down", &["lo"]);
}

// Two nodes.
faults! {
    host_order_kept: job(Pair, "", "$OMPI -H n1,n2 $BIN/openmpi")
        => ended("ok").omits("job-host-order-lost").omits("cluster-odd-node").clears_start_up();
    working_folder_on_one_node:
        job(Pair, "mkdir /run/tmp/case; cd $BIN", "$MPICH -hosts n1,n2 -wdir /run/tmp/case $BIN/mpich").impatient()
        => blames("launcher-working-folder-missing", &["/run/tmp/case", "on n2"]).cures();
    launch_node_unknown_by_name: job(
        Pair,
        "hostname login; echo 10.77.0.1 login | cat - /etc/hosts >hosts; mount --bind hosts /etc/hosts",
        "$MPICH -hosts n2 $BIN/mpich",
    ) => blames("launch-node-name-unusable", &["login", "10.77.0.1"]).cures();
    login_shell_runs_no_command:
        job(Pair, "echo 'exec zsh' >.bashrc; sed -i 's/sh -c .*/true/' /run/bin/ssh", "$MPICH -hosts n2 $BIN/mpich").impatient()
        => blames("remote-start-step-failed", &["login shell on n2", ".bashrc:1"]);
}

#[test]
fn only_a_started_mpi_passes_a_check() {
    let job = job(Anywhere, "", "");
    for (line, status) in [
        ("-- $MPICH true", 0),
        ("-- $MPICH false", 1),
        ("check -- $MPICH", 0),
        ("check -- mpirun.openmpi --version", 1),
    ] {
        let output = job.run(&format!("$TOOL --report {line}"));
        assert_eq!(output.status.code(), Some(status), "{line}: {output:?}");
    }
}

#[test]
fn output_in_files_is_read_and_a_fix_keeps_the_redirections() {
    let setup = "echo 'earlier run' >out.txt
        printf '#!/bin/sh\nexport UCX_TLS=dc\n%s >>out.txt 2>&1\n' \"$MPICH $BIN/mpich\" >job.sh; chmod +x job.sh";
    let report = job(Anywhere, setup, "./job.sh").diagnose().unwrap().report;
    let output = report["case"]["output"].to_string();
    assert!(
        output.contains("out.txt") && output.contains("UCX"),
        "{output}"
    );
    assert!(!output.contains("earlier run"), "{output}");
    let rerun = report["findings"][0]["fixes"][0]["rerun"].as_str().unwrap();
    assert!(rerun.ends_with(">>out.txt 2>&1"), "{rerun}");

    let command = "$MPICH -outfile-pattern o.%r $BIN/mpich";
    let report = job(Anywhere, "", command).diagnose().unwrap().report;
    let sources = &report["case"]["output"]["sources"];
    assert_eq!(
        *sources,
        serde_json::json!(["stdout", "stderr", "o.0", "o.1"])
    );
}

#[test]
fn host_order_is_lost_before_open_mpi_5() {
    let Some(verdict) = job(Pair, "", "$OMPI -H n2,n1 $BIN/openmpi").diagnose() else {
        return;
    };
    let (verdict, id) = (verdict.ended("ok"), "job-host-order-lost");
    if verdict.has("openmpi", "5") {
        verdict.omits(id);
    } else {
        let verdict = verdict.mentions(id, &["Rank 0 goes to n1"]);
        verdict.advises(id, "$OMPI", "$BIN/openmpi", &["rank 0 of 2 on n2"]);
    }
}

#[test]
fn same_address_on_both_nodes() {
    let setup = r#"bridge='ip link add docker0 type veth peer name inner; ip link set inner up
            ip addr add 172.17.0.1/16 dev docker0; ip link set docker0 up'
        sh -ec "$bridge"; on n2 sh -ec "$bridge"; sleep 1"#;
    let job = job(Pair, setup, "$OMPI -H n1,n2 $BIN/openmpi");
    match job.impatient().diagnose() {
        // Its first messages take the other interface.
        Some(verdict) if verdict.report["outcome"] == "ok" && verdict.has("openmpi", "5") => {
            verdict.mentions("cluster-address-shared-unused", &["docker0"]);
        }
        Some(verdict) => drop(
            verdict
                .blames("cluster-address-shared", &["docker0"])
                .cures(),
        ),
        None => {}
    }
}

#[test]
fn shm_small_on_one_node() {
    let setup = "on n2 mount -t tmpfs -o size=64k small /dev/shm";
    let command = "mpiexec.mpich -hosts n1:2,n2:2 -n 4 $BIN/mpich";
    match job(Pair, setup, command).diagnose() {
        // With so few ranks, it gets by.
        Some(verdict) if verdict.report["outcome"] == "ok" && verdict.has("mpich", "4.2") => {
            verdict.mentions("node-dev-shm-cramped", &["n2"]);
        }
        Some(verdict) => drop(verdict.blames("dev-shm-unusable", &["on n2"])),
        None => {}
    }
}
