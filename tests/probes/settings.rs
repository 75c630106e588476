//! The settings in force, and where they were made.

use crate::{Job, settings};

#[test]
fn open_mpi_settings_have_their_order() {
    let mut job = Job::new("openmpi");
    job.write(".openmpi/mca-params.conf", "# mine\ncoll = home\n");
    job.write("tuned", "--mca coll tune\n");
    job.write("etc/openmpi-mca-params.conf", "coll = site\n");
    job.write("etc/openmpi-mca-params-override.conf", "coll = forced\n");
    let etc = job.path("etc");
    job.set("OPAL_SYSCONFDIR", &etc)
        .set("OMPI_MCA_coll", "variable")
        .set("SLURM_JWT", "hush");
    let node = job
        .option("--tune", &["tuned"])
        .option("--mca", &["coll", "argument"])
        .survey();
    let found = settings(&node, "OMPI_MCA_coll");
    let values: Vec<_> = found.iter().map(|setting| setting.value.as_str()).collect();
    assert_eq!(
        values,
        ["forced", "argument", "variable", "tune", "home", "site"]
    );
    assert!(!found[0].overridden && found[1..].iter().all(|setting| setting.overridden));
    assert_eq!(found[1].place, "--mca coll argument");
    assert_eq!(found[4].place, job.path(".openmpi/mca-params.conf:2"));
    assert!(!serde_json::to_string(&node).unwrap().contains("hush"));
}

#[test]
fn misspelt_names_get_a_suggestion_and_sound_ones_none() {
    let mut job = Job::new("openmpi");
    let names = [
        (
            "OMPI_MCA_btl_tcp_if_inclde",
            Some("OMPI_MCA_btl_tcp_if_include"),
        ),
        ("OMPI_MCA_PML", Some("OMPI_MCA_pml")),
        ("ucx_tls", Some("UCX_TLS")),
        ("UCX_NET_DEVICE", Some("UCX_NET_DEVICES")),
        ("FI_PROVIDR", Some("FI_PROVIDER")),
        ("OMPI_MCA_btl_base_verbose", None),
        ("UCX_RC_RETRY_COUNT", None),
        ("UCX_CUDA_IPC_CACHE", None),
        ("HWLOC_ROOT", None),
    ];
    for (name, _) in names {
        job.set(name, "1");
    }
    let node = job.survey();
    for (name, expected) in names {
        assert_eq!(
            settings(&node, name)[0].did_you_mean.as_deref(),
            expected,
            "{name}"
        );
    }
}

#[test]
fn a_pipe_in_place_of_a_file_is_not_waited_for() {
    let job = Job::new("openmpi");
    job.shell("mkdir .openmpi; mkfifo .openmpi/mca-params.conf");
    assert_eq!(job.survey().gaps, []);
}

/// The values of a setting, the one in force first.
fn values(job: &Job, name: &str) -> Vec<String> {
    let node = job.survey();
    let in_force = |setting: &&mpi_doctor::case::Setting| if setting.overridden { "" } else { "!" };
    settings(&node, name)
        .iter()
        .map(|it| format!("{}{}", it.value, in_force(it)))
        .collect()
}

#[test]
fn with_all_the_callers_value_beats_sruns_list() {
    let mut job = Job::new("mpich");
    job.request["invocation"]["family"] = "srun".into();
    job.set("UCX_TLS", "rc")
        .set("SLURM_EXPORT_ENV", "UCX_TLS=sm");
    assert_eq!(values(&job, "UCX_TLS"), ["sm!", "rc"]);
    job.option("--export", &["ALL,UCX_TLS=tcp"]);
    assert_eq!(values(&job, "UCX_TLS"), ["rc!", "tcp"]);
}

#[test]
fn hydra_ranks_its_options_and_its_file_as_the_real_one_does() {
    let mut job = Job::new("mpich");
    job.write(".mpiexec.hydra.conf", "-genv UCX_TLS home\n");
    job.write("other", "-genv UCX_LOG_LEVEL warn\n");
    let mut line = String::new();
    for (name, given, expected) in [
        ("-genv", &["UCX_TLS", "typed"][..], &["home!", "typed"][..]),
        ("-configfile", &["other"], &["typed!"]),
        ("-env", &["UCX_TLS", "own"], &["own!", "typed"]),
        ("-genv", &["UCX_TLS", "later"], &["own!", "later", "typed"]),
    ] {
        assert_eq!(values(job.option(name, given), "UCX_TLS"), expected);
        line += &format!(" {name} {}", given.join(" "));
        let real = job.shell(&format!(
            "HOME=$PWD mpiexec.mpich {line} -n 1 printenv UCX_TLS"
        ));
        assert_eq!(format!("{}!", real.trim()), expected[0]);
    }
}

#[test]
fn only_a_comma_separates_parameter_files() {
    let mut job = Job::new("openmpi");
    job.write("a", "coll = a\n");
    job.write("b", "coll = b\n");
    assert_eq!(
        values(
            job.set("OMPI_MCA_mca_base_param_files", "a,b"),
            "OMPI_MCA_coll"
        ),
        ["a!", "b"]
    );
    assert!(
        values(
            job.set("OMPI_MCA_mca_base_param_files", "a:b"),
            "OMPI_MCA_coll"
        )
        .is_empty()
    );
}

#[test]
fn only_open_mpi_gives_ucx_a_prefix() {
    for (mpi, plain, prefixed) in [("openmpi", "all", &["rc!"][..]), ("mpich", "all!", &[])] {
        let mut job = Job::new(mpi);
        job.set("UCX_TLS", "all").set("MPI_UCX_TLS", "rc");
        assert_eq!(values(&job, "UCX_TLS"), [plain]);
        assert_eq!(values(&job, "MPI_UCX_TLS"), prefixed);
    }
}
