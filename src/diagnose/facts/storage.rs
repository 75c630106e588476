//! /dev/shm and the folder for session files.

use super::{Definition, Fact, Find, Job, Scope, require};
use crate::case::{Folder, Segments, size, version_in};

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "tmpdir-problem",
        about: "The folder for session files has a problem of the `kind` long, full or \
                unwritable. `severe`: no Open MPI starts with it.",
        fields: &[
            &["name", "path", "problem", "was_set", "instead"],
            &["kind", "severe"],
        ],
        scope: Scope::AllNodes,
        find: Find::Each(tmpdir_problems),
    },
    Definition {
        name: "shm-low",
        about: "/dev/shm is unwritable, or has less than 128 MiB for each rank. `cramped`: \
                unwritable, or less than 4 MiB. `no_tcp`: Open MPI's btl list leaves out tcp. \
                `ucx_error`: what the probe's UCX said of it.",
        fields: &[
            &["error", "free", "total", "ranks", "container", "tls"],
            &["folder", "cramped", "no_tcp", "ucx_error"],
        ],
        scope: Scope::Ranks,
        find: Find::One(low_shm),
    },
    Definition {
        name: "segments-used-up",
        about: "Fewer System V segments are left than four for each rank.",
        fields: &[&["used", "most", "own_stale"]],
        scope: Scope::Ranks,
        find: Find::One(few_segments),
    },
];

const MIB: u64 = 1 << 20;

fn low_shm(job: &Job) -> Option<Fact> {
    let shm = job.node.dev_shm.as_ref()?;
    let ranks = job.ranks_per_node();
    let lacks =
        |each| shm.write_error.is_some() || shm.free_bytes.is_some_and(|free| free < ranks * each);
    // Each rank takes 4 to 16 MiB under Open MPI and UCX, and far more under Intel MPI.
    require(lacks(128 * MIB))?;
    let btl = job.variable("OMPI_MCA_btl").unwrap_or("^");
    let full = |error: &&String| error.contains("No space");
    let tmpdir = job.node.tmpdir.as_ref();
    let tmpdir = tmpdir.filter(|it| it.write_error.is_none() && it.path != shm.path);
    let ucx = job.node.ucx.as_ref();
    let old_ucx = ucx.is_some_and(|ucx| version_in(ucx.version.as_deref(), "<1.11"));
    let failed = ucx.filter(|ucx| ucx.worker == Some(false));
    let ucx_error = failed.and_then(|it| {
        it.worker_messages
            .iter()
            .find(|it| it.contains("shm_open("))
    });
    let fact = Fact::default()
        .maybe("error", shm.write_error.as_ref().filter(|it| !full(it)))
        .maybe("free", shm.free_bytes.map(size))
        .maybe("total", shm.total_bytes.map(size))
        .with("ranks", ranks)
        .maybe("container", job.node.system.container.as_ref())
        .flag("cramped", lacks(4 * MIB))
        .flag("no_tcp", btl.starts_with('^') == btl.contains("tcp"))
        .maybe("ucx_error", ucx_error)
        .with("tls", if old_ucx { "self,sysv,tcp" } else { "^posix" })
        .maybe("folder", tmpdir.map(|it| &it.path))
        .probed("storage", describe(shm));
    Some(
        ucx_error
            .iter()
            .fold(fact, |it, said| it.probed("ucx", *said)),
    )
}

fn few_segments(job: &Job) -> Option<Fact> {
    let Segments {
        used,
        most,
        own_stale,
    } = *job.node.system.segments.as_ref()?;
    require(most.saturating_sub(used) < 4 * job.ranks_per_node())?;
    let fact = Fact::default().with("used", used).with("most", most);
    let fact = fact.maybe("own_stale", Some(own_stale).filter(|&count| count > 0));
    Some(fact.probed(
        "system",
        format!("{used} of {most} System V segments are in use"),
    ))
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

fn tmpdir_problems(job: &Job) -> Vec<Fact> {
    let Some(folder) = &job.node.tmpdir else {
        return Vec::new();
    };
    let instead = if folder.path.trim_end_matches('/') == "/tmp" {
        let shm = job.node.dev_shm.as_ref();
        let roomy = |it: &&Folder| it.write_error.is_none() && it.free_bytes > Some(64 * MIB);
        shm.filter(roomy).map_or("/var/tmp", |shm| &shm.path)
    } else {
        "/tmp"
    };
    let facts = problems(folder).into_iter().map(|(kind, problem, severe)| {
        Fact::default()
            .with("name", folder.setting.as_deref().unwrap_or("TMPDIR"))
            .flag("was_set", folder.setting.is_some())
            .with("path", shortened(&folder.path))
            .with("kind", kind)
            .with("problem", problem)
            .flag("severe", severe)
            .with("instead", instead)
            .probed("storage", describe(folder))
    });
    facts.collect()
}

/// The kind of each problem, its wording, and whether it is severe.
fn problems(folder: &Folder) -> Vec<(&'static str, String, bool)> {
    let (length, mut found) = (folder.path.len(), Vec::new());
    if length > 70 {
        let problem = format!("is {length} characters long, which leaves no room for file names");
        found.push(("long", problem, length > 3500));
    }
    let error = folder.write_error.as_ref();
    let forbidden = error.is_some_and(|it| !it.contains("No space") && !it.contains("quota"));
    match (folder.free_bytes, error) {
        // Every use of such a name fails, so the other problems say nothing more.
        _ if length > 3500 => {}
        (Some(free), _) if free < 16 * MIB && !forbidden => {
            let problem = format!("is full: it has {} free", size(free));
            found.push(("full", problem, free < MIB / 16));
        }
        (_, Some(error)) => {
            // Open MPI makes a folder that does not exist, where it may.
            let severe = !error.contains("No such file");
            found.push(("unwritable", format!("cannot be written: {error}"), severe));
        }
        _ => {}
    }
    found
}
