//! The launches of trials and probes: the user's own, without what must not happen twice.

use super::directives::Origin;
use super::options::Role;
use super::prefix::{self, Effect};
use super::{Plan, option, parse};
use crate::case::LauncherOption;
use crate::container::Line;
use crate::launcher::Nodes;

const SIDE_EFFECTS: &[Role] = &[Role::Output, Role::SideEffect, Role::Intercepts];

/// Variables with which a library empties a file of the user's as it loads.
const LOG_FILES: [&str; 1] = ["UCX_LOG_FILE"];

impl Plan {
    /// This launch without the options, variables and prefixes that run, write, mail or wait.
    ///
    /// The programs stay, and a wrapper that is not a known prefix counts as the program.
    pub(crate) fn without_side_effects(&self) -> Result<Self, String> {
        if let Some(reason) = self.not_understood() {
            return Err(reason);
        }
        let mut plan = self.clone();
        plan.drop_roles(SIDE_EFFECTS);
        if let Some(stays) = plan.directives_for(SIDE_EFFECTS).first() {
            return Err(format!("{stays} would take effect again"));
        }
        for name in LOG_FILES {
            plan.put(name, None);
        }
        plan.invocation.prefix = harmless(&plan.invocation.prefix, |_| true);
        for part in parse::parts(&plan.invocation).iter().rev() {
            let program = &mut plan.invocation.program;
            let prefixes = harmless(&program[part.command..part.at], |_| true);
            program.splice(part.command..part.at, prefixes);
        }
        plan.edit_containers(Line::tidy);
        Ok(plan)
    }

    /// This launch with one task on each of `hosts`, which runs `words` in place of the ranks.
    ///
    /// With a job's id, the tasks join that running job. Without hosts, they go where the launch says.
    pub(crate) fn on_each_node(
        &self,
        hosts: &[String],
        words: &[String],
        job_id: Option<&str>,
    ) -> Result<Self, String> {
        let mut plan = self.without_side_effects()?;
        plan.inline_program_file();
        plan.drop_program_file();
        let scheduler = plan.scheduler();
        if job_id.is_some() && plan.asks_scheduler() {
            let launcher = scheduler.and_then(|scheduler| scheduler.launcher);
            let launcher = launcher.ok_or("this scheduler cannot start tasks in a running job")?;
            plan.invocation.prefix = harmless(&plan.invocation.prefix, |effect| {
                effect != Effect::Allocates
            });
            if launcher.family != plan.invocation.family {
                plan.swap_launcher(launcher.commands.iter().next().unwrap_or_default());
            }
        }
        let one_per_node = plan
            .launcher()
            .one_per_node
            .ok_or("no launcher starts the ranks")?;
        let all_hosts = plan.invocation.hosts.clone();
        let parts = parse::parts(&plan.invocation).len();
        let several = parts > 1;
        plan.invocation.program = words.to_vec();
        plan.drop_roles(&[
            Role::Ranks,
            Role::RanksPerNode,
            Role::Mapping,
            Role::ForRanksOnly,
            Role::Container,
            Role::Folder,
        ]);
        // The other parts' options went with their programs.
        let replaced = |role| several && [Role::Hosts, Role::HostFile].contains(&role);
        plan.retain_options(|role, option| option.name != "--" && !replaced(role));
        if several && !all_hosts.is_empty() {
            let name = plan
                .launcher()
                .syntax
                .and_then(|syntax| syntax.spell(Role::Hosts));
            plan.invocation
                .options
                .extend(name.map(|name| option(&name, &[&self.hosts().join(",")])));
        }
        one_per_node(
            &mut plan,
            &Nodes {
                hosts,
                parts,
                own_job: self.asks_scheduler(),
                job_id,
            },
        );
        let overlap = scheduler.iter().flat_map(|scheduler| scheduler.overlap);
        plan.environment
            .extend(overlap.map(|&(name, value)| (name.into(), value.into())));
        plan.derive();
        Ok(plan)
    }

    /// The options with which this launch asks a scheduler for nodes, as its allocator takes them.
    pub(crate) fn allocation_options(&self) -> Result<Vec<String>, String> {
        let plan = self.without_side_effects()?;
        let prefixes = prefix::leading(&plan.invocation.prefix).unwrap_or_default();
        if let Some(used) = prefixes
            .iter()
            .find(|it| it.prefix.effect == Effect::Allocates)
        {
            return Ok(LauncherOption::line(&used.options));
        }
        let allocator = plan
            .scheduler()
            .and_then(|scheduler| scheduler.allocator.as_ref());
        let allocator = allocator.ok_or("this scheduler has no command that only allocates")?;
        // Each part of a line is a component of its job. Those of a file are not.
        let later = parse::parts(&plan.invocation).into_iter().skip(1);
        let later = later
            .filter(|_| plan.file_form().is_none())
            .map(|part| part.options);
        let components = [plan.invocation.options.clone()].into_iter().chain(later);
        let lines = components.map(|mut options| {
            LauncherOption::retain(&mut options, |option| {
                let role = plan.role(option);
                role != Role::Container
                    && option.name != "--"
                    && allocator.syntax.role(option) == Some(role)
            });
            LauncherOption::line(&options)
        });
        Ok(Vec::from_iter(lines).join(&":".to_owned()))
    }

    /// This launch inside an allocation that has been granted already.
    pub(crate) fn inside(&self, allocation: &crate::case::Environment) -> Self {
        let mut plan = self.clone();
        plan.invocation.prefix = harmless(&plan.invocation.prefix, |effect| {
            effect != Effect::Allocates
        });
        plan.environment.extend(allocation.clone());
        plan
    }

    /// Removes the options and variables with these roles. Those in files stay.
    pub(crate) fn drop_roles(&mut self, roles: &[Role]) {
        self.retain_options(|role, _| !roles.contains(&role));
        for directive in self.directives_for(roles) {
            if directive.origin == Origin::Variable {
                self.put(&directive.name, None);
            }
        }
    }
}

/// The wanted ones of some prefixes, without those that write and the options that do.
fn harmless(prefixes: &[String], wanted: impl Fn(Effect) -> bool) -> Vec<String> {
    let mut words = Vec::new();
    for mut used in prefix::leading(prefixes).unwrap_or_default() {
        let (syntax, effect) = (used.prefix.syntax, used.prefix.effect);
        if effect != Effect::Writes && wanted(effect) {
            LauncherOption::retain(&mut used.options, |it| {
                syntax.role(it) != Some(Role::SideEffect)
            });
            words.push(used.words[0].clone());
            words.extend(LauncherOption::line(&used.options));
            words.extend_from_slice(used.operands);
        }
    }
    words
}
