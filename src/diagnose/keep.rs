//! Where a fix belongs, so that it lasts and reaches no further than it should.

use crate::case::{Case, Change, Node, Script, ScriptSetting, SettingSource};

/// One or two sentences, for a job that was run and probed.
pub(super) fn advice(case: &Case, change: &Change) -> Option<String> {
    let batch_script = case.script();
    let unprobed = Node::default();
    let node = case.launcher_node().or(batch_script.map(|_| &unprobed))?;
    let script = case
        .invocation
        .as_ref()
        .and_then(|invocation| invocation.script.as_deref());
    let script = script
        .filter(|script| script.contains(['/', '.']))
        .unwrap_or("the job script");
    let script = batch_script
        .filter(|it| it.path.is_some())
        .map_or(script, Script::name);
    let launch_line = batch_script.and_then(|script| Some(script.place(script.launch_line?)));
    let undone = batch_script
        .map(|script| script.undone_by(change))
        .unwrap_or_default();
    let set_at = |name: &str| {
        let setting = undone.iter().find(|setting| setting.name == name)?;
        Some(batch_script?.place_of(setting))
    };
    let mut places = Vec::new();
    for name in change.variables() {
        places.push(match set_at(name) {
            Some(place) => format!("{} it at {place}.", verb(change, name)),
            None => variable(node, change, name, script),
        });
    }
    for &resource in change.limits.keys() {
        places.push(match set_at(&ScriptSetting::limit_name(resource)) {
            Some(place) => format!("Change or delete the ulimit command at {place}."),
            None => format!("Put the ulimit command in {script} before the launcher, or remove the one that lowers the limit."),
        });
    }
    if change.umask.is_some() {
        places.push(format!(
            "Change the umask command in {script} or in your shell's start-up file."
        ));
    }
    if change.use_launcher.is_some()
        || change.use_program.is_some()
        || !change.add_args.is_empty()
        || !change.remove_args.is_empty()
        || !change.container.is_empty()
    {
        places.push(match launch_line {
            Some(place) => format!("Change the launch line at {place}."),
            None => format!("Change the launch line in {script}."),
        });
    }
    places.dedup();
    Some(places.join(" ")).filter(|text| !text.is_empty())
}

fn verb(change: &Change, name: &str) -> &'static str {
    match change.unset.iter().any(|unset| unset == name) {
        true => "Delete",
        false => "Change",
    }
}

fn variable(node: &Node, change: &Change, name: &str, script: &str) -> String {
    let in_ci = node.environment.contains_key("GITHUB_ACTIONS");
    let modules = !node.system.modules.is_empty();
    let verb = verb(change, name);
    let setting = node
        .setting(name)
        .filter(|_| !change.prepend_path.contains_key(name));
    let exported = setting.and_then(|setting| match change.remove_path.get(name) {
        Some(entries) => entries
            .split(':')
            .find_map(|entry| setting.exported_at(entry)),
        None => setting.exported_at(&setting.value),
    });
    if let Some(place) = exported {
        let home = node.system.home.as_deref();
        let own = !place.starts_with('/')
            || place.starts_with(script)
            || home.is_some_and(|home| place.starts_with(home));
        return match own {
            true => format!("{verb} it at {place}."),
            false => format!(
                "{verb} it at {place}. If that file is not yours, put the fix in {script}, and tell its owner."
            ),
        };
    }
    match setting {
        Some(setting) if setting.source == SettingSource::File => {
            format!("Change or delete the line at {}.", setting.place)
        }
        Some(setting) if setting.source == SettingSource::Argument => {
            format!("{verb} `{}` on the launch line.", setting.place)
        }
        Some(_) if in_ci => {
            format!("{verb} it where the workflow's `env:` or an earlier step sets it.")
        }
        Some(_) if modules => format!(
            "{verb} it where it is exported: {script}, a shell start-up file, or a loaded module (`module show NAME`)."
        ),
        Some(_) => format!("{verb} it where it is exported: {script} or a shell start-up file."),
        None if in_ci => "Put it in the workflow's `env:`, so that it applies in CI only.".into(),
        None if modules => format!(
            "Put it in {script}. If every job here needs it, the site can put it in the MPI's modulefile."
        ),
        None => {
            format!("Put it in {script}, not in a shell start-up file that other machines share.")
        }
    }
}
