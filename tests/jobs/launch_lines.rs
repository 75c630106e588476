//! Launch lines made from each real launcher's own help. The launcher is the judge: its ranks must
//! get the same with the tool as without.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::places::Place;
use crate::script;

struct Launcher {
    place: Place,
    /// With the options that put a rank on each of two nodes, where the tool has to edit the line.
    command: &'static str,
    /// Prints each option in its help, with its number of values.
    list_options: &'static str,
    /// Makes it exit before it launches anything.
    version: &'static str,
    /// Options that the tool declines to read, since they hide the program or differ between versions.
    declined: &'static str,
    /// Options that end, hold or debug the job, or that wait for a terminal.
    unfit: &'static str,
    /// Valid values. Several are also the names of programs.
    values: &'static [(&'static str, &'static str)],
    /// Lines that were once misread.
    regressions: &'static [&'static str],
}

const OPEN_MPI: Launcher = Launcher {
    place: Place::Pair,
    command: "mpirun.openmpi --allow-run-as-root -H n1:4,n2:4 -n 2",
    list_options: r#"mpirun.openmpi --allow-run-as-root --help all | grep -oP '^ {0,3}\K-[-|\w]+( <arg\d>)*' |
        awk '{ n = split($1, names, "|"); for (i = 1; i <= n; i++) print names[i], NF - 1 }'"#,
    version: "--version",
    declined: "app dvm display-topo h help",
    unfit:
        "continuous d debug debug-daemons debug-daemons-file debug-devel do-not-launch tv V version
            enable-recovery enable-instant-on-support",
    values: &[
        ("map-by", "node"),
        ("bind-to", "none"),
        ("x", "A=env"),
        ("mca", "routed direct"),
        ("wdir", "."),
        ("output-filename", "test"),
    ],
    regressions: &["--mapby node", "-x A=1 ./rank first : -n 1 -x A=2"],
};

const HYDRA: Launcher = Launcher {
    place: Place::Pair,
    command: "mpiexec.mpich -hosts n1,n2 -n 2",
    // Its help does not show every value, so see how many words each option takes before -version.
    list_options: r#"touch 1; for option in $(mpiexec.mpich -help | grep -oP '^ +\K-[-/\w]+' | tr / ' '); do
        for values in "" 1 "1 1"; do
            mpiexec.mpich $option $values -version 2>&1 | grep -q 'build details' &&
                { echo "$option $(wc -w <<<$values)"; break; }
        done; done"#,
    version: "-version",
    declined: "configfile",
    unfit: "info",
    values: &[
        ("genv", "A env"),
        ("env", "A=test"),
        ("ppn", "1"),
        ("prepend-pattern", "test"),
        ("genvlist", "A"),
        ("wdir", "."),
    ],
    regressions: &["./rank first : -output-from 0 -n 1", "-GENV=A test"],
};

const SRUN: Launcher = Launcher {
    place: Place::Slurm,
    command: "srun -N2 -n2",
    // Its help shows some optional values as required.
    list_options: r#"for option in $(srun --help | grep -oP '^ {1,6}\K(-\w, )?--[-\w]+' | tr -d ,); do
        case $(srun $option 2>&1) in
            *'requires an argument'*) printf '%s 1\n' $option ;;
            *unrecognized* | *'invalid option'*) ;;
            *) printf '%s 0\n' $option ;;
        esac; done"#,
    version: "--version",
    declined: "multi-prog",
    unfit: "bcast H hold reboot pty x11 Z no-allocate h help usage V version I immediate",
    values: &[
        ("J", "test"),
        ("job-name", "env"),
        ("comment", "true"),
        ("export", "ALL,A=1"),
        ("t", "5"),
        ("output", "test"),
    ],
    regressions: &[
        "-lJ test",
        "--job-n test",
        "-ln2",
        "--bcast-exclude /usr/lib",
        "--out=f",
        "--ntask=2",
    ],
};

fn is_among(names: &str, option: &str) -> bool {
    names
        .split_whitespace()
        .any(|name| name == option.trim_start_matches('-'))
}

impl Launcher {
    fn options(&self) -> Vec<(String, usize)> {
        let printed = script(self.place, self.list_options);
        let pairs = printed.lines.iter().filter_map(|line| line.split_once(' '));
        let options: Vec<_> = pairs
            .map(|(name, count)| (name.into(), count.parse().unwrap()))
            .collect();
        assert!(options.len() > 25, "{options:?}\n{}", printed.stderr);
        options
    }

    fn every_option_is_known(&self, options: &[(String, usize)]) {
        let options: Vec<_> = options
            .iter()
            .filter(|(name, _)| !is_among(self.declined, name))
            .collect();
        let words = options
            .iter()
            .map(|(name, count)| format!("{name}{}", " 1".repeat(*count)));
        let launcher = self.command.split(' ').next().unwrap();
        let line = format!(
            "{launcher} {} {} true",
            self.version,
            words.collect::<Vec<_>>().join(" ")
        );
        let printed = script(
            self.place,
            &format!(r#""$TOOL" --report --output r.json -- {line} >&2; cat r.json"#),
        );
        let invocation = &printed.reports.first().expect(&printed.stderr)["case"]["invocation"];
        let read = invocation["options"].as_array().unwrap().iter().skip(1);
        let read = read.map(|it| {
            (
                it["name"].as_str().unwrap().to_owned(),
                it["values"].as_array().unwrap().len(),
            )
        });
        assert_eq!(read.collect::<Vec<_>>().iter().collect::<Vec<_>>(), options);
        assert_eq!(
            invocation["program_path"], "/usr/bin/true",
            "{}",
            printed.reports[0]["case"]["run"]
        );
    }

    /// Some options as typed: whole, cut short, clustered or unknown.
    fn lines(&self, options: &[(String, usize)]) -> impl Strategy<Value = String> {
        let value = |name: &str| {
            self.values
                .iter()
                .find(|(known, _)| is_among(known, name))
                .map(|(_, value)| *value)
        };
        let fit = options
            .iter()
            .filter(|(name, _)| !is_among(self.unfit, name) && !is_among(self.declined, name));
        let flags: Vec<_> = fit
            .filter(|(_, count)| *count == 0)
            .map(|(name, _)| (name.clone(), ""))
            .collect();
        let valued: Vec<_> = options
            .iter()
            .filter_map(|(name, _)| Some((name.clone(), value(name)?)))
            .collect();
        let letters = options
            .iter()
            .filter(|(name, count)| name.len() == 2 && *count == 0 && !is_among(self.unfit, name));
        let letters: Vec<_> = letters
            .map(|(name, _)| name.clone())
            .chain(["-".into()])
            .collect();
        let known = prop_oneof![select(flags), select(valued)];
        let option = prop_oneof![
            8 => known.clone().prop_map(|(name, value)| format!("{name} {value}")),
            1 => known.clone().prop_map(|(name, value)| format!("{} {value}", &name[..(name.len() - 1).max(2)])),
            1 => (select(letters), known).prop_map(|(letter, (name, value))| format!("{letter}{} {value}", &name[1..])),
            1 => select(vec!["--new", "--new test", "-Y env"]).prop_map(String::from),
        ];
        prop::collection::vec(option, 1..4).prop_map(|options| options.join(" "))
    }

    fn ranks_get_the_same(&self, options: &[(String, usize)]) {
        let (strategy, mut runner) = (self.lines(options), TestRunner::deterministic());
        let generated = (0..16).map(|_| strategy.new_tree(&mut runner).unwrap().current());
        let lines: Vec<_> = self
            .regressions
            .iter()
            .map(|&line| line.into())
            .chain(generated)
            .collect();
        let mut text = String::from(
            r#"cat >rank <<E
#!/bin/sh
echo "\$(hostname) \$SLURM_JOB_NAME \$A \$(printf '[%s]' "\${0##*/}" "\$@")" >>$PWD/got
# Hydra itself now and then fails if a rank ends before the others have started.
sleep 0.5
E
            chmod +x rank
            ran() { : >got; "$@" >&2; echo "succeeded $((!$?)):" $(sort got); }
            "#,
        );
        for line in &lines {
            let line = format!("{} {line} ./rank -n 3 'a b' --", self.command);
            text += &format!("ran {line}; ran \"$TOOL\" --output r.json -- {line}\n");
        }
        let printed = script(self.place, &text);
        assert_eq!(printed.lines.len(), 2 * lines.len(), "{}", printed.stderr);
        for (line, runs) in lines.iter().zip(printed.lines.chunks(2)) {
            assert_eq!(runs[0], runs[1], "{line}: without the tool, and with it");
        }
        let started = printed
            .lines
            .iter()
            .filter(|line| line.contains("[rank][-n][3][a b]"))
            .count();
        assert!(
            started >= lines.len() / 2,
            "too few lines ran: {lines:#?}\n{}",
            printed.stderr
        );
    }

    fn check(&self) {
        if !self.place.is_skipped() {
            let options = self.options();
            self.every_option_is_known(&options);
            self.ranks_get_the_same(&options);
        }
    }
}

#[test]
fn open_mpi_gets_the_same_line() {
    OPEN_MPI.check();
}

#[test]
fn hydra_gets_the_same_line() {
    HYDRA.check();
}

#[test]
#[ignore = "needs root and Slurm"]
fn srun_gets_the_same_line() {
    SRUN.check();
}

#[test]
fn under_flux_the_launch_node_does_not_pass_for_the_ranks_nodes() {
    let line = r#"FLUX_URI=local:///none "$TOOL" --output r.json -- $MPICH false >&2; cat r.json"#;
    let printed = script(Place::Anywhere, line);
    let case = &printed.reports.first().expect(&printed.stderr)["case"];
    assert!(case["launch_node"].is_object(), "{case:#}");
}
