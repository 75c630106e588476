use std::collections::BTreeMap;

use super::*;

/// The commands and variables of each launcher and scheduler.
fn names_by_record() -> Vec<Vec<&'static str>> {
    let words = |lists: Vec<Names>| lists.into_iter().flat_map(Names::iter).collect::<Vec<_>>();
    let launchers = ALL.iter().map(|it| {
        let node = Names(it.node_variable.unwrap_or_default());
        let own = [
            it.commands,
            it.daemons,
            it.rank_variables,
            it.size_variables,
            node,
        ];
        words(
            own.into_iter()
                .chain(it.variables.iter().map(|&(_, names)| names))
                .collect(),
        )
    });
    let schedulers = scheduler::ALL.iter().map(|it| {
        let allocator = Names(it.allocator.as_ref().map_or("", |it| it.command));
        words(vec![
            allocator,
            it.submit_commands,
            it.other_launchers,
            it.message_prefixes,
            it.settings,
            it.context,
            it.rank_variables,
        ])
    });
    launchers.chain(schedulers).collect()
}

#[test]
fn each_name_stands_only_in_its_record() {
    // Not one launcher's own: the prefix of PRRTE's libraries, and a variable of the PMIx standard.
    const SHARED: Names = Names("prte PMIX_RANK");
    let literal =
        regex::Regex::new(r##"(?s)//[^\n]*|'"'|r#"(.*?)"#|"((?:[^"\\]|\\.)*)""##).unwrap();
    let records = names_by_record();
    let owners = |name: &str| records.iter().filter(|names| names.contains(&name)).count();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut files_by_name: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for entry in walkdir::WalkDir::new(&source) {
        let path = entry.unwrap().into_path();
        let file = path.strip_prefix(&source).unwrap().to_str().unwrap();
        // The help gives examples.
        let exempt = file.contains("tests") || ["fuzz.rs", "cli/args.rs"].contains(&file);
        if exempt || !(file.ends_with(".rs") || file.ends_with(".c")) {
            continue;
        }
        // A record may go on in files that start with its name.
        let record = scheduler::ALL
            .iter()
            .map(|it| format!("scheduler/{}", it.name))
            .find(|start| file.starts_with(start));
        let file = record.as_deref().unwrap_or(file);
        let text = std::fs::read_to_string(&path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let literals = literal
            .captures_iter(code)
            .filter_map(|it| it.get(1).or(it.get(2)));
        for word in literals.flat_map(|it| {
            it.as_str()
                .split(|c: char| !c.is_alphanumeric() && !"_.-".contains(c))
        }) {
            let files = files_by_name.entry(word.into()).or_default();
            files.extend((!files.iter().any(|it| it == file)).then(|| file.into()));
        }
    }
    assert!(files_by_name["srun"].contains(&"launcher/srun.rs".into()));
    files_by_name.retain(|name, files| match owners(name) {
        _ if SHARED_COMMANDS.has(name) => files.iter().any(|file| !file.starts_with("launcher/")),
        0 => false,
        owners => files.len() > owners && !SHARED.has(name),
    });
    assert!(files_by_name.is_empty(), "{files_by_name:#?}");
}
