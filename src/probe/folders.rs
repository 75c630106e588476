//! The folders that MPI writes to: /dev/shm and the launcher's session folder.

use std::io::Write;
use std::path::Path;

use nix::sys::statvfs::statvfs;
use nix::unistd::{AccessFlags, access};
use procfs::MountEntry;

use super::files;
use super::job::Job;
use crate::case::{ClosedFolder, Folder, Setting};

pub(super) fn dev_shm(job: &Job) -> Folder {
    examine(job, Path::new("/dev/shm"))
}

/// The folder for session files, chosen as Open MPI and PMIx choose it.
pub(super) fn tmpdir(job: &Job, settings: &[Setting]) -> Folder {
    let open_mpi = job.request.invocation.family != crate::launcher::hydra::RECORD.family;
    let mut names = crate::launcher::openmpi::SESSION_FOLDERS
        .iter()
        .filter(|_| open_mpi)
        .chain(["TMPDIR", "TEMP", "TMP"]);
    let chosen = names.find_map(|name| Setting::find(settings, name));
    let path = chosen.map_or("/tmp", |setting| &setting.value);
    Folder {
        path: path.into(),
        setting: chosen.map(|setting| setting.name.clone()),
        ..examine(job, &job.path(path))
    }
}

/// The folder in which the ranks are to start, if it cannot be entered.
pub(super) fn closed(job: &Job) -> Option<ClosedFolder> {
    let enter = |path: &Path| std::fs::metadata(path.join("."));
    let path = super::settings::plan(&job.request).rank_folder();
    let error = enter(&path).err()?;
    let others = [Some(job.request.folder.as_str()), job.variable("HOME")];
    let mut others = others.into_iter().flatten();
    Some(ClosedFolder {
        path: files::text(path),
        error: files::reason(&error),
        instead: others.find(|it| enter(it.as_ref()).is_ok()).map(Into::into),
    })
}

fn examine(job: &Job, path: &Path) -> Folder {
    // A file system without a size, such as an unlimited tmpfs, reports no blocks.
    let space = statvfs(path).ok().filter(|space| space.blocks() > 0);
    let bytes = |blocks: u64| Some(blocks.saturating_mul(space?.fragment_size()));
    let mounts = procfs::mounts().unwrap_or_default();
    let written = match job.request.passive {
        true => access(path, AccessFlags::W_OK).map_err(Into::into),
        // The file has no name, so nothing is left even if this process is killed.
        false => tempfile::tempfile_in(path).and_then(|mut file| file.write_all(&[1; 4096])),
    };
    Folder {
        path: files::text(path),
        setting: None,
        filesystem: space.and_then(|_| filesystem(&mounts, &files::real(path))),
        total_bytes: space.and_then(|space| bytes(space.blocks())),
        free_bytes: space.and_then(|space| bytes(space.blocks_available())),
        write_error: written.err().map(|error| files::reason(&error)),
    }
}

/// The type of the deepest and latest mount above `path`.
fn filesystem(mounts: &[MountEntry], path: &Path) -> Option<String> {
    // procfs undoes the kernel's escapes, but not that of a space.
    let point = |mount: &MountEntry| mount.fs_file.replace("\\040", " ");
    let above = mounts.iter().filter(|mount| path.starts_with(point(mount)));
    let deepest = above.max_by_key(|mount| mount.fs_file.len())?;
    Some(deepest.fs_vfstype.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_deepest_mount_counts() {
        let mounts = "a / ext4 rw 0 0\nb /my\\040tmp nfs rw 0 0\nc /my\\040tmp tmpfs rw 0 0\n";
        let mounts: &Vec<_> = &procfs::FromRead::from_read(mounts.as_bytes()).unwrap();
        assert_eq!(filesystem(mounts, Path::new("/my tmp/x")).unwrap(), "tmpfs");
        assert_eq!(filesystem(mounts, Path::new("/my tmp2")).unwrap(), "ext4");
    }
}
