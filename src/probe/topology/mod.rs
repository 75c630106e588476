//! The node's hardware as the job's hwloc sees it, and the component that keeps it from seeing.

pub(super) mod sysfs;
pub(super) mod xml;

use std::path::Path;
use std::process::Command;

use itertools::Itertools;

use super::child::{self, End, Ran};
use super::job::{self, Job};
use super::software::Software;
use super::{ffi, files, gpu};
use crate::case::{Component, FoundBy, Gap, Library, Topology};

const HELPER: &str = "mpi-doctor-topology";
/// The library that the helper is linked to.
const HELPER_LIBRARY: &str = "libhwloc.so.15";
/// Components that can be done without, the most troublesome first.
const OPTIONAL: [&str; 8] = [
    "gl",
    "opencl",
    "cuda",
    "nvml",
    "rsmi",
    "levelzero",
    "pci",
    "x86",
];

pub(super) fn examine(job: &Job, software: &Software, gaps: &mut Vec<Gap>) -> Option<Topology> {
    let root = Path::new("/");
    let mut copies = software.copies_of(Component::Hwloc);
    let library = copies.find(|library| library.found_by != FoundBy::Bundled);
    let discovery = Discovery { job, library };
    let (mut ran, mut broken_component) = (discovery.run(&[]), None);
    if let Some(first) = ran.as_ref().filter(|_| discovery.is_the_jobs())
        && !first.succeeded()
    {
        gaps.push(first.gap("hwloc", "discovering the topology"));
        if matches!(first.end, End::Hung | End::Killed(_)) {
            (broken_component, ran) = discovery.find_broken_component(&first.output).unzip();
        }
    }
    let output = ran.map(|ran| ran.output).unwrap_or_default();
    let mut lines = output.lines().rev();
    let by_hwloc: Option<Topology> = lines.find_map(|line| serde_json::from_str(line).ok());
    let by_kernel = sysfs::read(root);
    // hwloc before 2.1 knows no dies, and it finds GPUs only through optional plugins.
    let dies = by_kernel.as_ref().map_or(0, |topology| topology.dies);
    let mut topology = by_hwloc
        .or(by_kernel)
        .or_else(|| broken_component.as_ref().map(|_| Topology::default()))?;
    let cards = gpu::cards(root).into_iter();
    topology.devices.extend(cards.map(|(_, card)| card));
    (topology.dies, topology.broken_component) = (dies, broken_component);
    Some(topology)
}

/// Discovery in a child.
struct Discovery<'a> {
    job: &'a Job,
    /// The job's shared hwloc.
    library: Option<&'a Library>,
}

impl Discovery<'_> {
    /// Whether the job makes this same discovery, so that what goes wrong here goes wrong there.
    fn is_the_jobs(&self) -> bool {
        let is_unset = |name| self.job.variable(name).is_none();
        self.library.is_some() && is_unset("HWLOC_XMLFILE") && is_unset("HWLOC_SYNTHETIC")
    }

    /// Through the helper, which also describes the node, or else through dlopen.
    fn run(&self, without: &[&str]) -> Option<Ran> {
        if self.job.request.passive {
            return None;
        }
        let helper = job::own_file().with_file_name(HELPER);
        let fits = self.library.is_none_or(|it| it.name == HELPER_LIBRARY);
        let by_helper = (fits && helper.is_file()).then(|| {
            let mut command = self.job.command(helper);
            let mut folders = self.job.folders("LD_LIBRARY_PATH");
            if let Some(own) = self.library {
                folders.insert(0, files::folder_of(Path::new(&own.path)).into());
            }
            let path = std::env::join_paths(folders).unwrap_or_default();
            command.env("LD_LIBRARY_PATH", path);
            self.discover(command, without)
        });
        let unusable = |ran: &Ran| matches!(ran.end, End::Exited(1..) | End::NotStarted(_));
        by_helper.filter(|ran| !unusable(ran)).or_else(|| {
            let mut command = self.job.isolated("hwloc");
            command.arg(&self.library.filter(|_| self.is_the_jobs())?.path);
            Some(self.discover(command, without))
        })
    }

    fn discover(&self, mut command: Command, without: &[&str]) -> Ran {
        command
            .env_remove("HWLOC_XMLFILE")
            .env_remove("HWLOC_SYNTHETIC")
            .env("HWLOC_COMPONENTS_VERBOSE", "1");
        if !self.is_the_jobs() {
            command.env("HWLOC_PLUGINS_PATH", "/dev/null");
        }
        if !without.is_empty() {
            let left_out = without.iter().map(|name| format!("-{name}"));
            let own = self.job.variable("HWLOC_COMPONENTS").map(Into::into);
            command.env("HWLOC_COMPONENTS", left_out.chain(own).join(","));
        }
        child::run(command)
    }

    /// The component without which discovery finishes, and that discovery.
    fn find_broken_component(&self, log: &str) -> Option<(String, Ran)> {
        let mut present = OPTIONAL.to_vec();
        present.retain(|name| log.contains(&format!("`{name}'")));
        let without = |names: &[&str]| self.run(names).filter(Ran::succeeded);
        let (first, rest) = present.split_first()?;
        if let Some(ran) = without(&[first]) {
            return Some(((*first).into(), ran));
        }
        // Each wrong guess costs a timeout, so first check that leaving them all out helps.
        without(&present)?;
        rest.iter()
            .find_map(|name| Some(((*name).into(), without(&[name])?)))
    }
}

/// The child's side: `LIBRARY [XML]`. It exits with a failure if hwloc does.
pub(super) fn load(arguments: &[String]) -> Result<(), String> {
    let library = arguments.first().ok_or("no library is named")?;
    let loaded = ffi::hwloc::load(library, arguments.get(1).map(String::as_str))?;
    super::isolated::send(&loaded);
    loaded.then_some(()).ok_or_else(|| "hwloc gave up".into())
}
