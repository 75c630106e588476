//! A job as its scheduler knows it, and its script.

use super::{Case, Change, Export, Resource, SettingSource, names, records};

names! {
    /// Where a job is in its life.
    pub enum JobState {
        Pending = "pending",
        Running = "running",
        Suspended = "suspended",
        Completed = "completed",
        Failed = "failed",
        Cancelled = "cancelled",
        TimeLimit = "time-limit",
        NodeFailure = "node-failure",
        OutOfMemory = "out-of-memory",
        Preempted = "preempted",
        #[default]
        Unknown = "unknown",
    }

    /// What a job in the queue waits for, by its scheduler's word.
    pub enum WaitKind {
        /// The scheduler has not come to it yet, or prepares its start.
        Scheduling = "scheduling",
        Priority = "priority",
        /// Nodes, licences or the like that other jobs use.
        Resources = "resources",
        NodesUnavailable = "nodes-unavailable",
        Maintenance = "maintenance",
        /// The reservation that it asked for.
        Reservation = "reservation",
        Dependency = "dependency",
        DependencyFailed = "dependency-failed",
        BeginTime = "begin-time",
        /// The limit that its array sets on tasks that run at once.
        ArrayLimit = "array-limit",
        /// By whom is not known.
        Held = "held",
        HeldByUser = "held-by-user",
        HeldByAdmin = "held-by-admin",
        HeldAfterFailure = "held-after-failure",
        PartitionClosed = "partition-closed",
        PartitionTimeLimit = "partition-time-limit",
        /// Another limit of the partition, or too few of its nodes in service.
        PartitionLimit = "partition-limit",
        /// No node has what it asks for.
        Unsatisfiable = "unsatisfiable",
        /// Its account or class of service may not be used.
        Access = "access",
        /// A limit on what one job may ask for.
        JobLimit = "job-limit",
        /// A limit on what a user or a group may use at once.
        UsageLimit = "usage-limit",
        /// A limit on what a group may use in all.
        Budget = "budget",
        #[default]
        Other = "other",
    }
}

records! {
    /// A job that was submitted to a scheduler.
    pub struct BatchJob {
        /// The scheduler's name, as people write it.
        pub scheduler: String,
        /// As the scheduler's commands take it, such as `1234` or `1234_7`.
        pub id: String,
        /// The cluster, if it was named.
        pub cluster: Option<String>,
        pub name: String,
        pub user: String,
        /// Whether it is another user's than the one who made the report.
        pub foreign: bool,
        pub state: JobState,
        /// The scheduler's own word for why it waits or ended.
        pub reason: Option<String>,
        /// Why it waits, if it does.
        pub wait: Option<Wait>,
        pub partition: String,
        /// How many nodes it has, or asks for.
        pub node_count: usize,
        /// How many ranks it has room for, where a scheduler counts that.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub slot_count: Option<usize>,
        pub time_limit_minutes: Option<u64>,
        /// In RFC 3339, as are `started` and `ended`.
        pub submitted: Option<String>,
        pub started: Option<String>,
        pub ended: Option<String>,
        /// Its nodes, such as `n[1-2]`.
        pub hosts: String,
        /// The node on which the script runs.
        pub host: Option<String>,
        /// The folder in which the script starts.
        pub folder: String,
        /// The folder from which it was submitted, if the scheduler says.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub submitted_in: Option<String>,
        /// The files that take its standard output and standard error.
        pub output_files: Vec<String>,
        /// How many bytes each of them held before the job, which adds to them.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub earlier_output_bytes: Vec<u64>,
        /// The folder of one of those files, if it does not exist.
        pub missing_output_folder: Option<String>,
        /// The command that submitted it, if that is known.
        pub submit_line: Vec<String>,
        /// Options that ask for the same resources and output files, if the queue still knew the job.
        pub request: Vec<String>,
        pub exit_code: Option<i32>,
        pub signal: Option<i32>,
        /// The id of the user who cancelled it.
        pub cancelled_by_uid: Option<u32>,
        pub script: Option<Script>,
        /// For one task that stands for a whole array, the states of all the tasks.
        pub array: Vec<TaskGroup>,
        /// What could not be learnt, and why, each as a sentence.
        pub gaps: Vec<String>,
    }

    /// Why a job is in the queue.
    pub struct Wait {
        pub kind: WaitKind,
        /// The jobs that it depends on, as the scheduler writes them.
        pub dependency: Option<String>,
        /// The scheduler's estimate, in RFC 3339.
        pub expected_start: Option<String>,
        /// Absent unless the reason may lie there.
        pub partition: Option<Partition>,
    }

    /// The nodes that a job may get, and their limits.
    pub struct Partition {
        pub node_count: usize,
        /// The bounds on the nodes of one job.
        pub fewest_nodes: usize,
        pub most_nodes: Option<usize>,
        pub time_limit_minutes: Option<u64>,
        pub unavailable: Vec<UnavailableNodes>,
    }

    /// Nodes that take no new jobs.
    pub struct UnavailableNodes {
        pub hosts: String,
        /// The scheduler's word, such as `drained`.
        pub state: String,
        /// What the administrator or the scheduler noted.
        pub reason: Option<String>,
        /// Whether the job asks for them by name.
        pub requested: bool,
    }

    /// Tasks of an array that are in one state.
    pub struct TaskGroup {
        pub state: JobState,
        pub count: usize,
        /// Such as `1-3,7`.
        pub indices: String,
    }

    /// A job's script.
    pub struct Script {
        /// The whole path of its file, which may have changed since.
        pub path: Option<String>,
        pub text: String,
        pub arguments: Vec<String>,
        /// The line of the launch that the report is about, from 1.
        pub launch_line: Option<usize>,
        /// The lines that were run again to learn the launch's environment, such as `3-5,8`.
        pub replayed_lines: String,
        /// Why that environment could not be had safely, so that no fix is tried.
        pub not_replayed: Option<String>,
        /// The settings that it makes before that launch, in order.
        pub settings: Vec<ScriptSetting>,
    }

    /// A variable or a limit that a script sets, itself or through a module or a sourced file.
    pub struct ScriptSetting {
        /// A variable, or a limit such as `ulimit -l`.
        pub name: String,
        /// The value that it gives, or the entries that it adds to a search path.
        pub value: String,
        /// The script's line, or 0 for a start-up file of its shell.
        pub line: usize,
        /// `FILE:LINE`, if it is made in a file that is sourced.
        pub sourced: Option<String>,
        /// Whether there was a value before.
        pub replaces: bool,
    }
}

impl BatchJob {
    /// Whether it ended, and is known not to have ended well.
    pub(crate) fn failed(&self) -> bool {
        self.state.has_ended() && ![JobState::Completed, JobState::Unknown].contains(&self.state)
    }

    /// For how long it ran, if it has ended.
    pub(crate) fn seconds(&self) -> Option<i64> {
        let second = |time: &Option<String>| {
            let time: jiff::Timestamp = time.as_ref()?.parse().ok()?;
            Some(time.as_second())
        };
        Some(second(&self.ended)? - second(&self.started)?)
    }

    /// The folder from which it was submitted, as the script's path shows it, or else its own.
    pub(crate) fn submit_folder(&self) -> String {
        let path = self.script.as_ref().and_then(|it| it.path.as_deref());
        let mut words = self.submit_line.iter().skip(1);
        let folder = words.find_map(|word| {
            let typed = word.trim_start_matches("./");
            let folder = path?.strip_suffix(typed)?.trim_end_matches("./");
            folder.strip_suffix('/').filter(|folder| !folder.is_empty())
        });
        let folder = self.submitted_in.as_deref().or(folder);
        folder.unwrap_or(&self.folder).into()
    }
}

impl Script {
    /// Its file's base name.
    pub(crate) fn name(&self) -> &str {
        let name = self.path.as_ref().and_then(|path| path.rsplit('/').next());
        name.unwrap_or("script")
    }

    /// A line, as in `job.sh:4`.
    pub(crate) fn place(&self, line: usize) -> String {
        format!("{}:{line}", self.name())
    }

    pub(crate) fn place_of(&self, setting: &ScriptSetting) -> String {
        match &setting.sourced {
            Some(place) if setting.line == 0 => place.clone(),
            Some(place) => format!("{place} (sourced at {})", self.place(setting.line)),
            None => self.place(setting.line),
        }
    }

    /// The last setting of a name, or the last that adds one of these entries to it.
    pub(crate) fn setting(&self, name: &str, entries: Option<&str>) -> Option<&ScriptSetting> {
        self.settings.iter().rfind(|setting| {
            let adds = |entry| setting.value.split(':').any(|added| added == entry);
            setting.name == name && entries.is_none_or(|entries| entries.split(':').any(adds))
        })
    }

    /// The settings of this script that a change undoes.
    pub(crate) fn undone_by<'s>(&'s self, change: &'s Change) -> Vec<&'s ScriptSetting> {
        let whole = change.set.keys().chain(&change.unset);
        let whole = whole.filter_map(|name| self.setting(name, None));
        let paths = change.remove_path.iter();
        let entries = paths.filter_map(|(name, entries)| self.setting(name, Some(entries)));
        let limits = change.limits.keys().filter_map(|&it| self.limit(it));
        whole.chain(entries).chain(limits).collect()
    }

    pub(crate) fn limit(&self, resource: Resource) -> Option<&ScriptSetting> {
        self.setting(&ScriptSetting::limit_name(resource), None)
    }
}

impl ScriptSetting {
    pub(crate) fn limit_name(resource: Resource) -> String {
        format!("ulimit -{}", resource.ulimit().0)
    }

    pub(crate) fn is_limit(&self) -> bool {
        self.name.starts_with("ulimit ")
    }
}

impl Case {
    pub(crate) fn script(&self) -> Option<&Script> {
        self.batch.as_ref()?.script.as_ref()
    }

    /// Places the nodes' variables at the lines of the job's script that set them.
    pub(crate) fn place_script_settings(&mut self) {
        let Some(script) = self.batch.as_ref().and_then(|job| job.script.as_ref()) else {
            return;
        };
        let groups = self.nodes.iter_mut().map(|group| &mut group.node);
        let settings = groups
            .chain(&mut self.launch_node)
            .flat_map(|node| &mut node.settings);
        for setting in settings.filter(|setting| setting.source == SettingSource::Variable) {
            let own = script.settings.iter().filter(|it| it.name == setting.name);
            let own = own.map(|it| Export {
                place: script.place_of(it),
                value: it.value.clone(),
            });
            let own: Vec<_> = own.collect();
            // A probe reads the script's file, which may have changed since.
            let on_disk = format!("/{}:", script.name());
            setting
                .exports
                .retain(|it| !it.place.contains(&on_disk) && !own.contains(it));
            setting.exports.extend(own);
        }
    }
}

impl JobState {
    /// Whether the job will not change any more.
    pub(crate) fn has_ended(self) -> bool {
        !matches!(self, Self::Pending | Self::Running | Self::Suspended)
    }
}
