//! What kind of file a program is, and how it starts MPI.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::elf::Elf;
use crate::case::ProgramKind;
use crate::probe::files;
use crate::probe::job::{Job, own_file};

/// What a program's file shows about how it starts MPI.
#[derive(Clone, Debug, Default)]
pub(crate) struct Linkage {
    pub(crate) kind: ProgramKind,
    /// It takes MPI_Init or a Fortran form of it from a shared library.
    pub(crate) imports_init: bool,
    /// It takes MPI_Session_init from a shared library.
    pub(crate) imports_sessions: bool,
    /// MPI_Init is compiled into it.
    pub(crate) contains_init: bool,
    /// It is started with privileges, for which the loader ignores LD_PRELOAD.
    set_id: bool,
    /// It is a dynamic glibc program for this processor, which is sure to load the shim and to
    /// hand it control before `main`.
    pub(crate) takes_shim: bool,
}

impl Linkage {
    /// Whether a preloaded library sees its MPI calls, and those of whatever it starts.
    pub(crate) fn is_preloadable(&self) -> bool {
        self.kind != ProgramKind::Static && !self.contains_init && !self.set_id
    }
}

/// Reads a program's file, and runs nothing.
pub(crate) fn linkage(program: &Path) -> Linkage {
    let Some(elf) = Elf::open(program) else {
        let kind = first_line(program).map_or(ProgramKind::Unknown, |_| ProgramKind::Script);
        return Linkage {
            kind,
            ..Linkage::default()
        };
    };
    let imports = |wanted: &[&str]| elf.symbols().names(false).any(|it| is_form_of(it, wanted));
    let imports_init = imports(&["mpi_init", "mpi_init_thread"]);
    let defines = |name| elf.symbols().defines(name) || elf.all_symbols().defines(name);
    // Stripping leaves only the text of MPI's own messages.
    let speaks_of_init = || elf.mentions("MPIR_CVAR_") || elf.mentions("ompi_mpi_init");
    let set_id = program
        .metadata()
        .is_ok_and(|file| file.mode() & 0o6000 != 0)
        || rustix::fs::getxattr(program, "security.capability", &mut [0u8; 64]).is_ok();
    let own = Elf::open(own_file()).map(|own| own.machine);
    let loader = elf.interpreter();
    let glibc = loader.as_ref().is_some_and(|it| !it.contains("musl"));
    Linkage {
        takes_shim: glibc
            && !set_id
            && own == Some(elf.machine)
            && elf.symbols().imports("__libc_start_main"),
        kind: loader.map_or(ProgramKind::Static, |_| ProgramKind::Dynamic),
        imports_init,
        imports_sessions: imports(&["mpi_session_init"]),
        contains_init: !imports_init
            && (defines("PMPI_Init") || defines("PMPI_Init_thread") || speaks_of_init()),
        set_id,
    }
}

/// Whether a program takes a function from a shared library.
pub(crate) fn imports(program: &Path, function: &str) -> bool {
    Elf::open(program).is_some_and(|elf| elf.symbols().imports(function))
}

/// Whether a symbol is one of the functions in C, Fortran or profiling form.
fn is_form_of(symbol: &str, functions: &[&str]) -> bool {
    let symbol = symbol.to_ascii_lowercase();
    let name = symbol.trim_end_matches('_').trim_end_matches("_f08");
    functions.contains(&name.strip_prefix('p').unwrap_or(name))
}

/// The words after a script's `#!`.
fn first_line(script: &Path) -> Option<Vec<String>> {
    let mut start = Vec::new();
    let file = files::open(script).ok()?;
    file.take(512).read_to_end(&mut start).ok()?;
    let text = String::from_utf8_lossy(start.strip_prefix(b"#!")?).into_owned();
    // Not `lines`: a carriage return is part of the name to the kernel.
    let words = text.split('\n').next()?.split([' ', '\t']);
    Some(words.filter(|it| !it.is_empty()).map(Into::into).collect())
}

/// The program that runs a script, or else the file itself.
pub(super) fn runner(job: &Job, file: &Path) -> PathBuf {
    interpreter(job, file).unwrap_or_else(|| file.into())
}
fn interpreter(job: &Job, script: &Path) -> Option<PathBuf> {
    let words = first_line(script)?;
    let (first, rest) = words.split_first()?;
    if files::base_name(first) != "env" {
        return Some(job.path(first));
    }
    let is_command = |word: &&String| !word.starts_with('-') && !word.contains('=');
    job.which(rest.iter().find(is_command)?)
}

/// Why a file cannot be run.
pub(in crate::probe) fn problem(path: &Path) -> Option<String> {
    if let Err(error) = access(path, AccessFlags::X_OK) {
        return Some(error.desc().into());
    }
    if path.is_dir() {
        return Some("Is a directory".into());
    }
    let elf = Elf::open(path);
    let own = Elf::open(own_file()).map(|own| own.machine);
    let runs_here = |machine| Some(machine) == own || machine == goblin::elf::header::EM_386;
    if own.is_some() && elf.as_ref().is_some_and(|elf| !runs_here(elf.machine)) {
        return Some("Exec format error: it is built for another processor".into());
    }
    let interpreter = match elf {
        Some(elf) => elf.interpreter()?,
        None => first_line(path)?.into_iter().next()?,
    };
    let name = interpreter.escape_debug();
    (interpreter.starts_with('/') && !Path::new(&interpreter).exists())
        .then(|| format!("its interpreter {name} does not exist"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_the_forms_of_init() {
        for form in [
            "MPI_Init",
            "PMPI_Init",
            "mpi_init_",
            "mpi_init__",
            "MPI_INIT",
            "mpi_init_f08_",
        ] {
            assert!(is_form_of(form, &["mpi_init"]), "{form}");
        }
        assert!(!is_form_of("MPI_Initialized", &["mpi_init"]));
    }

    #[test]
    fn tells_programs_from_scripts() {
        let shell = linkage(Path::new("/bin/sh"));
        assert_eq!(
            (shell.kind, shell.imports_init, shell.contains_init),
            (ProgramKind::Dynamic, false, false)
        );
        assert_eq!(linkage(Path::new("/usr/bin/ldd")).kind, ProgramKind::Script);
        assert_eq!(linkage(Path::new("/dev/zero")).kind, ProgramKind::Unknown);
    }
}
