//! Where processes on this node are, by eu-stack or gdb. Each is held for a moment, and goes on.

use std::path::Path;
use std::process::{Command, Stdio};

use super::tree;
use crate::command::{self, base_name};

pub(super) const MOST_FRAMES: usize = 40;
/// How many debuggers run at once.
const AT_ONCE: usize = 16;

/// Each process's frames, the innermost first, or why there are none.
pub(super) fn take(pids: &[i32]) -> Vec<Result<Vec<String>, String>> {
    let environment = super::own_environment();
    let find = |name| command::resolve(name, &environment, Path::new("/"));
    let debugger = find("eu-stack").or_else(|| find("gdb"));
    let start = |pid| {
        let debugger = debugger
            .as_ref()
            .ok_or("neither eu-stack nor gdb is installed")?;
        tree::find(pid).ok_or("the job's processes had ended")?;
        tracing::debug!(?debugger, pid, "taking a stack");
        let child = debugger_on(debugger, pid).spawn();
        child.map_err(|error| format!("cannot run {}: {error}", debugger.display()))
    };
    let read = |child: Result<std::process::Child, String>| {
        let output = child?
            .wait_with_output()
            .map_err(|error| error.to_string())?;
        let text = String::from_utf8_lossy(&output.stdout);
        let lines = text
            .lines()
            .filter(|line| !line.contains("mpi-doctor-shim"));
        let mut frames: Vec<_> = lines.filter_map(frame).collect();
        frames.dedup();
        let refused = "the debugger could not attach (see /proc/sys/kernel/yama/ptrace_scope)";
        Some(frames)
            .filter(|it| !it.is_empty())
            .ok_or(refused.into())
    };
    let some = |pids: &[i32]| {
        Vec::from_iter(pids.iter().copied().map(start))
            .into_iter()
            .map(read)
    };
    pids.chunks(AT_ONCE).flat_map(some).collect()
}

fn debugger_on(debugger: &Path, pid: i32) -> Command {
    let mut command = Command::new(debugger);
    if debugger.ends_with("gdb") {
        command.args(["-batch", "-nx", "-iex", "set auto-load off"]);
        command.args(["-iex", "set print frame-arguments none", "-ex", "bt"]);
    } else {
        command.args(["-1", "--module"]);
    }
    command.args(["-p", &pid.to_string()]).stdin(Stdio::null());
    command.stdout(Stdio::piped()).stderr(Stdio::null());
    // No symbol server is contacted, and the job's broken library path is not ours.
    for name in ["DEBUGINFOD_URLS", "LD_PRELOAD", "LD_LIBRARY_PATH"] {
        command.env_remove(name);
    }
    command
}

/// `#1 0x7f.. poll - /lib/libc.so.6` or `#1 0x7f.. in poll () from /lib/libc.so.6`, as `poll (libc.so.6)`.
fn frame(line: &str) -> Option<String> {
    let mut words = line.strip_prefix('#')?.split_whitespace().skip(1);
    let function = words.find(|word| !word.starts_with("0x") && *word != "in")?;
    let function = function
        .split('@')
        .next()
        .filter(|name| *name != "-")
        .unwrap_or("??");
    let library = line
        .rsplit_once(" - ")
        .or(line.rsplit_once(" from "))
        .map(|(_, path)| base_name(path.trim()));
    Some(library.map_or(function.into(), |library| format!("{function} ({library})")))
}

/// The frames from the outermost one of MPI on, if the program is inside MPI.
pub(super) fn outside_mpi(frames: &[String]) -> Option<&[String]> {
    let of_mpi = |frame: &String| {
        let library = frame.rsplit_once('(').map_or("", |(_, library)| library);
        mpi_function(frame).is_some() || crate::probe::is_libmpi(library)
    };
    Some(&frames[frames.iter().rposition(of_mpi)?..])
}

/// The MPI function that the program has called, by its name in C.
pub(super) fn mpi_call(frames: &[String]) -> Option<String> {
    outside_mpi(frames)?;
    let named = frames.iter().rev().find_map(|frame| mpi_function(frame));
    Some(named.unwrap_or("an MPI call".into()))
}

fn mpi_function(frame: &str) -> Option<String> {
    let (name, library) = frame.split_once(' ').unwrap_or((frame, ""));
    let name = name.strip_prefix('P').unwrap_or(name);
    // A program's own functions may begin with `mpi_`, but not with `MPI_`.
    let is_fortran = name.starts_with("mpi_") || name.starts_with("pmpi_");
    let rest = name.strip_prefix("MPI_").or(name
        .split_once('_')
        .filter(|_| is_fortran && library.starts_with("(libmpi"))
        .map(|(_, rest)| rest))?;
    let mut rest = rest
        .trim_end_matches('_')
        .trim_end_matches("_f08")
        .to_lowercase();
    rest.get_mut(..1)?.make_ascii_uppercase();
    Some(format!("MPI_{rest}"))
}

pub(super) fn is_init(call: &str) -> bool {
    ["MPI_Init", "MPI_Init_thread", "MPI_Session_init"].contains(&call)
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_the_call_that_the_program_made() {
        for (stack, expected) in [
            (
                "poll (libc.so.6),PMPI_Wait (libmpi.so.40),PMPI_Recv (libmpi.so.40),main (app)",
                Some("MPI_Recv"),
            ),
            (
                "?? (libmpi.so.12),mpi_init_thread_ (libmpifort.so.12),MAIN__ (app)",
                Some("MPI_Init_thread"),
            ),
            ("?? (libmpich.so.12),main (app)", Some("an MPI call")),
            ("mpi_setup_ (app),main (app)", None),
        ] {
            let frames: Vec<_> = stack.split(',').map(String::from).collect();
            assert_eq!(super::mpi_call(&frames).as_deref(), expected);
        }
    }

    #[test]
    fn reads_both_debuggers_frames() {
        for (line, expected) in [
            (
                "#0  0x00007f21 __poll@@GLIBC_2.2.5 - /usr/lib/libc.so.6",
                Some("__poll (libc.so.6)"),
            ),
            (
                "#1  0x00007f22 - /usr/lib/libxcb.so.1",
                Some("?? (libxcb.so.1)"),
            ),
            (
                "#2  0x00007f23 in XOpenDisplay () from /lib/libX11.so.6",
                Some("XOpenDisplay (libX11.so.6)"),
            ),
            ("#3  main (argc=..., argv=...) at app.c:7", Some("main")),
            ("TID 12:", None),
        ] {
            assert_eq!(super::frame(line).as_deref(), expected);
        }
    }
}
