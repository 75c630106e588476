//! Apptainer 1.4, and Singularity.

use super::{Exec, Runtime};
use crate::command::{Grammar, Names, Role, Syntax};

pub(crate) static RECORD: Runtime = Runtime {
    commands: Names("apptainer singularity run-singularity"),
    image_endings: Names(".sif"),
    signs: &[
        ("APPTAINER_CONTAINER", "apptainer"),
        ("SINGULARITY_CONTAINER", "singularity"),
        ("/.singularity.d", "apptainer"),
    ],
    exec: Some(Exec {
        verb: Some("exec"),
        syntax: Syntax {
            grammar: Grammar::Getopt,
            tables: &[&[(Role::Plain, OPTIONS)]],
        },
        bind: |outside, inside| vec!["-B".into(), format!("{outside}:{inside}:ro")],
        set: |name, value| vec!["--env".into(), format!("{name}={value}")],
    }),
};

const OPTIONS: Names = Names(
    "add-caps= allow-setuid app= apply-cgroups= authfile= B|bind= blkio-weight= blkio-weight-device=
     c|contain C|containall compat config= cpu-shares= cpus= cpuset-cpus= cpuset-mems= cwd|pwd=
     d|debug disable-cache dns= docker-host= docker-login drop-caps= e|cleanenv env= env-file=
     f|fakeroot fusemount= h|help H|home= hostname= i|ipc keep-privs memory= memory-reservation=
     memory-swap= mount= n|net netns-path= network= network-args= no-eval no-home no-https no-init
     no-mount= no-pid no-privs no-umask nocolor nv nvccli o|overlay= oom-kill-disable p|pid
     passphrase pem-path= pids-limit= q|quiet rocm s|silent S|scratch= security= sharens u|userns
     unsquash uts v|verbose w|writable W|workdir= writable-tmpfs",
);
