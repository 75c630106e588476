use super::*;
use crate::case::{Change, Invocation};
use crate::command::Plan;

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(String::from).collect()
}

/// The rows of a table whose columns are parted by `|`.
fn rows(table: &str) -> impl Iterator<Item = Vec<&str>> {
    let lines = table.trim().lines();
    lines.map(|line| line.split('|').map(str::trim).collect())
}

#[test]
fn finds_the_image_and_the_program() {
    for row in rows(
        "apptainer exec a.sif ./app in                           | a.sif ./app
         /bin/singularity -s exec --nv -B /a --env=A=1 box nice app | box app
         apptainer exec -eB /a box app                           | box app
         apptainer run a.sif input                               | a.sif -
         ch-run -b /a --set-env box -w -- app -n 2               | box app
         ch-run box app input                                    | box app
         podman --log-level=error run --rm -e A --net=host box app | box app
         docker run -it --gpus all box                           | box -
         shifter --image=docker:box -E app                       | docker:box app
         ch-run box app -w                                       | unknown
         apptainer exec --new value box app                      | unknown
         podman run --detach box app                             | unknown
         docker exec box app                                     | unknown",
    ) {
        let found = Line::parse(&words(row[0])).map_or("unknown".into(), |line| {
            let program = line.program().map_or("-", String::as_str);
            format!("{} {program}", line.image().unwrap())
        });
        assert_eq!(found, row[1], "{}", row[0]);
    }
}

#[test]
fn our_own_commands_run_nothing_of_the_users() {
    for row in rows(
        "apptainer run -e box in                      | apptainer exec -e box ours
         podman run -it --name a --entrypoint b box in | podman run --rm --pull=never --entrypoint  box ours
         shifter --entrypoint=b in                    | shifter ours",
    ) {
        let line = Line::parse(&words(row[0])).unwrap().tidy();
        assert_eq!(line.running(words("ours")).words().join(" "), row[1]);
    }
}

fn plan(container: &str, outside: &str, inside: &str) -> Plan {
    let pairs = |text: &str| {
        let pairs = text.split_whitespace().filter_map(|it| it.split_once('='));
        pairs.map(|(a, b)| (a.into(), b.into())).collect()
    };
    let line = words(&format!("mpiexec.hydra -n 2 {container}"));
    let plan = Plan::new(&line, pairs(outside), Default::default(), "/".into());
    let invocation = Invocation {
        set_inside: pairs(inside),
        ..plan.invocation
    };
    Plan { invocation, ..plan }
}

fn shown(plan: &Plan) -> String {
    let variables = plan.environment.iter().map(|(a, b)| format!("{a}={b}"));
    Vec::from_iter(variables.chain(plan.invocation.program.clone())).join(" ")
}

#[test]
fn a_change_of_variables_holds_inside() {
    // The line, the variables outside, those that the image sets, the change, and the result.
    for row in rows(
        r#"apptainer exec box app | | | set.UCX_TLS = "tcp" | UCX_TLS=tcp apptainer exec box app
        apptainer exec box app | | UCX_TLS=rc | set.UCX_TLS = "tcp" | apptainer exec --env=UCX_TLS=tcp box app
        apptainer exec box app | | UCX_TLS=rc | unset = ["UCX_TLS"] | apptainer exec --env=UCX_TLS=all box app
        apptainer exec box app | | FI_PROVIDER=x | unset = ["FI_PROVIDER"] | apptainer exec box env -u FI_PROVIDER app
        apptainer exec --env A=1,2,UCX_TLS=rc,sm box app | | | unset = ["UCX_TLS"] | apptainer exec --env A=1,2 box app
        apptainer exec box app | APPTAINERENV_UCX_TLS=rc | UCX_TLS=rc | unset = ["UCX_TLS"] | apptainer exec box app
        apptainer exec box app | | LD_LIBRARY_PATH=/a | prepend_path.LD_LIBRARY_PATH = "/b" | apptainer exec --env=LD_LIBRARY_PATH=/b:/a box app
        apptainer run box in | | FI_PROVIDER=x | unset = ["FI_PROVIDER"] | apptainer exec box env -u FI_PROVIDER /.singularity.d/runscript in
        ch-run --set-env box -- app | | UCX_TLS=rc | unset = ["UCX_TLS"] | ch-run --set-env --unset-env=UCX_TLS box -- app
        podman run box app | | | set.OMPI_MCA_pml = "ob1" | OMPI_MCA_pml=ob1 podman run --env=OMPI_MCA_pml=ob1 box app
        podman run -e UCX_* box app | | | set.UCX_TLS = "tcp" | UCX_TLS=tcp podman run -e UCX_* box app
        podman run box app | | | set.HYDRA_IFACE = "lo" | HYDRA_IFACE=lo podman run box app"#,
    ) {
        let plan = plan(row[0], row[1], row[2]);
        let change: Change = toml::from_str(row[3]).unwrap();
        assert_eq!(shown(&plan.changed(&change)), row[4], "{row:?}");
        let restated = restate(&change, &plan.invocation, &plan.environment);
        assert_eq!(shown(&plan.changed(&restated)), row[4], "twice: {row:?}");
    }
}

#[test]
fn an_image_that_overrides_the_option_is_overridden_in_turn() {
    let mut plan = plan("apptainer exec box app", "", "UCX_TLS=rc");
    plan.invocation.image_wins = true;
    for (change, prefix) in [
        ("set.UCX_TLS = 'tcp'", "UCX_TLS=tcp"),
        ("unset = ['UCX_TLS']", "-u UCX_TLS"),
    ] {
        let changed = plan.changed(&toml::from_str(change).unwrap());
        assert_eq!(
            shown(&changed),
            format!("apptainer exec box env {prefix} app")
        );
    }
}

#[test]
fn sharing_undoes_only_what_is_asked() {
    for row in rows(
        "apptainer exec -eB /a box app       | environment | apptainer exec -B /a box app
         apptainer exec -C box app           | environment | apptainer exec --contain --ipc --pid box app
         apptainer exec --containall box app | pid ipc     | apptainer exec --cleanenv box app
         ch-run box -- app                   | user        | ch-run --join box -- app
         podman run --pid=private --ipc host box app | pid ipc | podman run --ipc host --pid=host box app",
    ) {
        let plan = plan(row[0], "", "");
        let wanted = Vec::from_iter(row[1].split(' ').filter_map(Shared::from_name));
        let line = Line::of(&plan.invocation).unwrap();
        let change = sharing(&line, &plan.environment, &wanted, &[]);
        assert_eq!(shown(&plan.changed(&change)), row[2]);
    }
}

#[test]
fn a_launchers_container_is_entered_without_a_fetch_or_a_trace() {
    for row in rows(
        "--container-image=./a.sqsh --container-name=b --container-mounts=/a:/a | --container-image=./a.sqsh --container-mounts=/a:/a,/ours:MOUNT
         --container-image=registry#a --container-name=b | --container-name=b --container-mounts=/ours:MOUNT
         --container-image=registry#a                    | registry#a would be fetched again",
    ) {
        let plan = |line: String| Plan::new(&words(&line), Default::default(), Default::default(), "/".into());
        let (users, mut ours) = (plan(format!("srun {} app", row[0])), plan("srun /ours".into()));
        let entered = Plugin::enter(&mut ours, &users, "/ours").map(|()| ours.words().join(" "));
        let line = entered.unwrap_or_else(|reason| reason).replace("/var/lock/.mpi-doctor", "MOUNT");
        let options = line.trim_start_matches("srun ").trim_end_matches(" --no-container-entrypoint MOUNT");
        assert_eq!(options.replace("mounts /", "mounts=/"), row[1]);
    }
}

#[test]
fn a_change_wins_over_the_image_that_a_launcher_starts() {
    let line = words("srun --container-image=./a --container-env=A app");
    let mut plan = Plan::new(&line, Default::default(), Default::default(), "/".into());
    plan.invocation
        .set_inside
        .insert("UCX_TLS".into(), "rc".into());
    let changed = plan.changed(&toml::from_str("unset = ['UCX_TLS']").unwrap());
    assert_eq!(changed.environment["UCX_TLS"], "all");
    assert_eq!(
        changed.invocation.value(&["container-env"]),
        Some("A,UCX_TLS")
    );
}

#[test]
fn fuzz() {
    let seeds = [
        "apptainer -s exec -eB /a --env A=1,B=2 box app -x",
        "ch-run --set-env=A=1 box -b /a -- app -- x",
        "podman run -ite A --preserve-fds 2 -- box app",
    ];
    crate::property::check(300, crate::property::mutated(&seeds), |input| {
        let typed = words(&String::from_utf8_lossy(&input));
        if let Some(line) = Line::parse(&typed) {
            assert!(typed.ends_with(&line.command));
            let again = Line::parse(&line.words());
            assert!(
                again.is_none_or(|it| it.command == line.command),
                "{typed:?}"
            );
        }
    });
}
