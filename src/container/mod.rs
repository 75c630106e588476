//! One record for each container runtime. docs/extending.md says how to add one.

use crate::command::{Names, Syntax, base_name, list_records, prefixes_length};

list_records! { Runtime:
    apptainer,
    other,
}

/// All that mpi-doctor knows of one container runtime.
pub(crate) struct Runtime {
    pub(crate) commands: Names,
    /// The endings of images that can be run as commands.
    pub(crate) image_endings: Names,
    /// Variables and files that exist only inside, each with the runtime's name in reports.
    pub(crate) signs: &'static [(&'static str, &'static str)],
    /// `None` if its options are not known.
    pub(crate) exec: Option<Exec>,
}

/// How a runtime runs a command: `RUNTIME [OPTIONS] [VERB] [OPTIONS] IMAGE COMMAND`.
pub(crate) struct Exec {
    /// It must run the command alone, without a script of the image's.
    pub(crate) verb: Option<&'static str>,
    pub(crate) syntax: Syntax,
    /// The options that show a file of the host inside, read-only.
    pub(crate) bind: fn(outside: &str, inside: &str) -> Vec<String>,
    /// The options that set a variable inside.
    pub(crate) set: fn(name: &str, value: &str) -> Vec<String>,
}

/// Whether a command starts a container.
pub(crate) fn is_runtime(command: &str) -> bool {
    ALL.iter().any(|runtime| {
        runtime.commands.has(base_name(command))
            || runtime
                .image_endings
                .iter()
                .any(|ending| command.ends_with(ending))
    })
}

/// A rank's words, split where the container begins.
pub(crate) struct ContainerExec<'w> {
    exec: &'static Exec,
    /// From the runtime to its verb.
    pub(crate) runtime: &'w [String],
    /// The options, and then the image.
    pub(crate) container: &'w [String],
    /// The program that runs inside.
    pub(crate) program: &'w str,
}

impl<'w> ContainerExec<'w> {
    /// `None` unless the words run a command in a container, and every option is known.
    pub(crate) fn parse(words: &'w [String]) -> Option<Self> {
        let name = base_name(words.first()?);
        let exec = ALL
            .iter()
            .find(|runtime| runtime.commands.has(name))?
            .exec
            .as_ref()?;
        let operand = |from: usize| {
            let parsed = exec.syntax.parse(words.get(from..)?);
            let sure = !parsed.rest.is_empty() && exec.syntax.doubt(&parsed.options).is_none();
            sure.then_some(words.len() - parsed.rest.len())
        };
        let verb = match exec.verb {
            Some(verb) => operand(1).filter(|&at| words[at] == verb)?,
            None => 0,
        };
        let image = operand(verb + 1)?;
        let inside = &words[image + 1..];
        Some(Self {
            exec,
            runtime: &words[..=verb],
            container: &words[verb + 1..=image],
            program: inside.get(prefixes_length(inside).ok()?)?,
        })
    }

    /// The words that run `command` in this container, with more files and variables.
    pub(crate) fn running(
        &self,
        files: &[(&str, &str)],
        variables: &[(&str, &str)],
        command: &[String],
    ) -> Vec<String> {
        let mut words = self.runtime.to_vec();
        words.extend(
            files
                .iter()
                .flat_map(|(outside, inside)| (self.exec.bind)(outside, inside)),
        );
        words.extend(
            variables
                .iter()
                .flat_map(|(name, value)| (self.exec.set)(name, value)),
        );
        [&words, self.container, command].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_image_and_the_program() {
        let parsed = |line: &str| {
            let words: Vec<_> = line.split(' ').map(String::from).collect();
            let exec = ContainerExec::parse(&words)?;
            Some(format!("{} | {}", exec.container.join(" "), exec.program))
        };
        for (line, expected) in [
            ("apptainer exec a.sif ./app in", Some("a.sif | ./app")),
            (
                "/bin/singularity -s exec --nv -B /a --env=A=1 box nice app",
                Some("--nv -B /a --env=A=1 box | app"),
            ),
            ("apptainer exec -eB /a box app", Some("-eB /a box | app")),
            ("apptainer exec --new value box app", None),
            ("apptainer run a.sif exec app", None),
            ("apptainer exec -B a.sif app", None),
            ("docker exec box app", None),
        ] {
            assert_eq!(parsed(line).as_deref(), expected, "{line}");
        }
    }

    #[test]
    fn runs_another_command_with_a_file_and_a_variable() {
        let words = ["apptainer", "exec", "-e", "box", "app", "in"].map(String::from);
        let exec = ContainerExec::parse(&words).unwrap();
        let words = exec.running(&[("/a", "/b")], &[("A", "1,2")], &["/b".into()]);
        assert_eq!(
            words.join(" "),
            "apptainer exec -B /a:/b:ro --env A=1,2 -e box /b"
        );
    }
}
