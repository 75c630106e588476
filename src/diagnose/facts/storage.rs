//! /dev/shm and the folder for session files.

use super::scene::{SIGBUS, Scene, require};
use super::{Definition, Fact, Site, Weight, size};
use crate::case::{Evidence, Folder, LauncherFamily, version_in};

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "tmpdir-unusable",
        about: "The folder for session files is unwritable, full or too long. \
                Fields: name, path, problem, was_set, instead.",
        weight: Weight::Cause,
        site: Site::Anywhere,
        find: tmpdir_unusable,
    },
    Definition {
        name: "shm-unusable",
        about: "/dev/shm is unwritable or too small, and the job failed of it. \
                Fields: error, free, total, ranks, container, in_ucx, tls, folder.",
        weight: Weight::Cause,
        site: Site::Ranks,
        find: |scene| Some(cramped_shm(scene, true)?.shown_by(shm_symptom(scene)?)),
    },
    Definition {
        name: "shm-cramped",
        about: "/dev/shm is unwritable or nearly full, and the job did not fail of it. \
                Fields: as shm-unusable.",
        weight: Weight::Remark,
        site: Site::Ranks,
        find: |scene| {
            require(shm_symptom(scene).is_none())?;
            cramped_shm(scene, false)
        },
    },
];

const MIB: u64 = 1 << 20;

fn shm_symptom(scene: &Scene) -> Option<Evidence> {
    require(scene.failed() && !scene.singletons())?;
    // Open MPI warns of /dev/shm and goes on without it.
    let fatal = scene.output.says(&[
        "shm_open(",
        "not enough memory to write total",
        "mm_posix.c",
        "mpidu_shm",
        "mpidu_init_shm",
        "mpidi_posix",
    ]);
    let only_shared = ["unable to reach each other", "add procs failed"];
    scene.killed_by(SIGBUS).or(fatal).or_else(|| {
        require(scene.stuck_in_init())?;
        let named = scene.output.says(&["/dev/shm"]);
        let unreachable = scene.output.says(&only_shared);
        let btl = scene.variable("OMPI_MCA_btl").unwrap_or("^");
        let without_tcp = btl.starts_with('^') == btl.contains("tcp");
        match scene.open_mpi() {
            true if without_tcp => named.or(unreachable),
            true => None,
            false => named.or_else(|| failed_in_probe(scene)),
        }
    })
}

fn failed_in_probe(scene: &Scene) -> Option<Evidence> {
    let mut messages = scene.worker_failure()?.iter();
    Some(Evidence {
        source: "probe:ucx".into(),
        text: messages.find(|text| text.contains("shm_open("))?.clone(),
        line_index: None,
    })
}

fn cramped_shm(scene: &Scene, with_symptom: bool) -> Option<Fact> {
    let shm = scene.node.dev_shm.as_ref()?;
    let ranks = scene.ranks_per_node();
    // Each rank takes 4 to 16 MiB under Open MPI and UCX, and far more under Intel MPI.
    let needed = ranks * if with_symptom { 128 * MIB } else { 4 * MIB };
    let small = shm.free_bytes.is_some_and(|free| free < needed);
    require(small || shm.write_error.is_some())?;
    let full = |error: &&String| error.contains("No space");
    let tmpdir = scene.node.tmpdir.as_ref();
    let tmpdir = tmpdir.filter(|it| it.write_error.is_none() && it.path != shm.path);
    let ucx = scene.node.ucx.as_ref();
    let old_ucx = ucx.is_some_and(|ucx| version_in(ucx.version.as_deref(), "<1.11"));
    let fact = Fact::default()
        .maybe("error", shm.write_error.as_ref().filter(|it| !full(it)))
        .maybe("free", shm.free_bytes.map(size))
        .maybe("total", shm.total_bytes.map(size))
        .with("ranks", ranks)
        .maybe("container", scene.node.system.container.as_ref())
        .flag("in_ucx", scene.output.says(&["mm_posix.c"]).is_some())
        .with("tls", if old_ucx { "self,sysv,tcp" } else { "^posix" })
        .maybe("folder", tmpdir.map(|it| &it.path));
    Some(fact.probed("storage", describe(shm)))
}

fn describe(folder: &Folder) -> String {
    let sizes = folder.free_bytes.zip(folder.total_bytes);
    let sizes = sizes.map(|(free, total)| format!("{} free of {}", size(free), size(total)));
    let words: Vec<_> = sizes
        .into_iter()
        .chain(folder.write_error.clone())
        .collect();
    format!("{}: {}", shortened(&folder.path), words.join("; "))
}

fn shortened(path: &str) -> String {
    match path.char_indices().nth(80) {
        Some((end, _)) => format!("{}...", path.get(..end).unwrap_or(path)),
        None => path.into(),
    }
}

fn tmpdir_unusable(scene: &Scene) -> Option<Fact> {
    require(scene.stuck() && !scene.singletons())?;
    let folder = scene.node.tmpdir.as_ref()?;
    let says = |phrases: &[&str]| scene.output.says(phrases);
    let sessions = says(&["session_dir", "call to mkdir", "session directory"]);
    let store = || {
        says(&[
            "dstore_segment.c",
            "no space left",
            "gds_shmem",
            "gds_dstore.c",
        ])
    };
    let listener = || says(&["name too long", "too long for", "listener thread"]);
    let length = folder.path.len();
    let (problem, symptom) = if length > 3500 || length > 70 && listener().is_some() {
        let problem = format!("is {length} characters long, which leaves no room for file names");
        (problem, listener())
    } else if folder.free_bytes.is_some_and(|free| free < 16 * MIB) && !is_forbidden(folder) {
        let free = folder.free_bytes.unwrap_or(0);
        let symptom = store().or(sessions).or_else(|| scene.killed_by(SIGBUS));
        require(symptom.is_some() || free < MIB / 16)?;
        (format!("is full: it has {} free", size(free)), symptom)
    } else {
        let error = folder.write_error.as_ref()?;
        // Open MPI makes a folder that does not exist, where it may.
        require(sessions.is_some() || !error.contains("No such file"))?;
        (format!("cannot be written: {error}"), sessions)
    };
    // Hydra and srun start without the folder.
    let needs_it = scene.launched_by(LauncherFamily::OpenMpi) || scene.open_mpi();
    let named = says(&[&format!("{}/", folder.path)]);
    require(needs_it && scene.stuck_in_mpi() || symptom.is_some() && named.is_some())?;
    let instead = if folder.path.trim_end_matches('/') == "/tmp" {
        let shm = scene.node.dev_shm.as_ref();
        let roomy = |it: &&Folder| it.write_error.is_none() && it.free_bytes > Some(64 * MIB);
        shm.filter(roomy).map_or("/var/tmp", |shm| &shm.path)
    } else {
        "/tmp"
    };
    let fact = Fact::default()
        .with("name", folder.setting.as_deref().unwrap_or("TMPDIR"))
        .flag("was_set", folder.setting.is_some())
        .with("path", shortened(&folder.path))
        .with("problem", problem)
        .with("instead", instead)
        .probed("storage", describe(folder));
    Some(fact.shown_by(symptom))
}

fn is_forbidden(folder: &Folder) -> bool {
    let error = folder.write_error.as_ref();
    error.is_some_and(|error| !error.contains("No space") && !error.contains("quota"))
}
