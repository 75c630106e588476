//! The image's libraries beside the host's.

use super::machine::shown_node;
use super::{Block, Rows, Section, words};
use crate::case::{Case, Component, Executable};

const COMPARED: [(&str, Component); 5] = [
    ("PMIx", Component::Pmix),
    ("UCX", Component::Ucx),
    ("libfabric", Component::Libfabric),
    ("verbs", Component::Verbs),
    ("hwloc", Component::Hwloc),
];

pub(crate) fn container(case: &Case) -> Section {
    let found = shown_node(case).and_then(|node| Some((node, node.container.as_ref()?)));
    let Some((node, container)) = found else {
        return Section::new("Container", Vec::new());
    };
    let mut rows = Rows::default();
    rows.quote("runtime", [&container.runtime]);
    rows.quote("image", [&container.image]);
    let private = container.private.iter().map(|what| what.title());
    rows.list(
        "not shared",
        private.chain(container.unseen_session_folder.as_deref()),
    );
    let sides = [&container.host, &node.program].map(Option::as_ref);
    let row = |name: &str, describe: &dyn Fn(&Executable) -> Option<String>| {
        let [host, image] = sides.map(|side| side.and_then(describe));
        let absent = |known: bool| String::from(if known { "none" } else { "not known" });
        (host.is_some() || image.is_some()).then(|| {
            let host = host.unwrap_or_else(|| absent(sides[0].is_some()));
            let has_mpi = sides[1].is_some_and(|it| it.mpi.is_some());
            vec![name.into(), host, image.unwrap_or_else(|| absent(has_mpi))]
        })
    };
    let mpi = row("MPI", &|side| {
        Some(super::software::install(side.mpi.as_ref()?))
    });
    let libraries = COMPARED.iter().filter_map(|&(name, component)| {
        row(name, &|side| {
            let library = side.library(component)?;
            Some(words::list([
                &words::optional(&library.version),
                &library.real_path,
            ]))
        })
    });
    let table = Block::Table(
        &["library", "host", "image"],
        mpi.into_iter().chain(libraries).collect(),
    );
    Section::new("Container", vec![Block::Rows(rows), table])
}
