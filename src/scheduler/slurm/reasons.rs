//! Slurm's words for the states of jobs and nodes, and for why a job waits.
//!
//! From src/common/job_state_reason.c, and the texts that slurmctld puts in a reason's place.

use crate::case::{JobState, WaitKind};
use crate::command::Names;

/// While a job is cleaned up, squeue hides how it ended.
pub(super) fn is_completing(state: &str) -> bool {
    Names("COMPLETING STAGE_OUT").has(state)
}

pub(super) fn state(state: &str, reason: &str) -> JobState {
    let word = match state.split(' ').next().unwrap_or_default() {
        state if is_completing(state) => reason.split([':', '(']).next().unwrap_or_default(),
        state => state,
    };
    match word {
        "PENDING" | "REQUEUED" | "REQUEUE_HOLD" | "REQUEUE_FED" | "RESV_DEL_HOLD"
        | "SPECIAL_EXIT" => JobState::Pending,
        "RUNNING" | "CONFIGURING" | "RESIZING" | "SIGNALING" => JobState::Running,
        "SUSPENDED" | "STOPPED" => JobState::Suspended,
        "COMPLETED" => JobState::Completed,
        "FAILED" | "NonZeroExitCode" | "RaisedSignal" | "JobLaunchFailure" => JobState::Failed,
        "CANCELLED" | "DEADLINE" => JobState::Cancelled,
        "TIMEOUT" | "TimeLimit" => JobState::TimeLimit,
        "NODE_FAIL" | "BOOT_FAIL" | "NodeDown" => JobState::NodeFailure,
        "OUT_OF_MEMORY" | "OutOfMemory" => JobState::OutOfMemory,
        "PREEMPTED" => JobState::Preempted,
        _ => JobState::Unknown,
    }
}

pub(super) fn wait_kind(reason: &str) -> WaitKind {
    use WaitKind::*;
    #[rustfmt::skip]
    const CODES: &[(WaitKind, Names)] = &[
        (Scheduling, Names("None SchedDefer Prolog Cleaning BurstBufferStageIn FedJobLock")),
        (Priority, Names("Priority")),
        (Resources, Names("Resources Licenses BurstBufferResources PowerNotAvail PowerReserved
            MaxPoweredUpNodes MpiPortsBusy NvidiaImexChannels Constraints")),
        (NodesUnavailable, Names("ReqNodeNotAvail NodeDown")),
        (Reservation, Names("Reservation")),
        (Dependency, Names("Dependency")),
        (DependencyFailed, Names("DependencyNeverSatisfied")),
        (BeginTime, Names("BeginTime")),
        (ArrayLimit, Names("JobArrayTaskLimit")),
        (HeldByUser, Names("JobHeldUser")),
        (HeldByAdmin, Names("JobHeldAdmin")),
        (HeldAfterFailure, Names("JobHoldMaxRequeue JobLaunchFailure BurstBufferOperation")),
        (PartitionClosed, Names("PartitionDown PartitionInactive FrontEndDown")),
        (PartitionTimeLimit, Names("PartitionTimeLimit")),
        (PartitionLimit, Names("PartitionNodeLimit PartitionConfig")),
        (Unsatisfiable, Names("BadConstraints ReservationInvalid ReservationDeleted")),
        // Not InvalidAccount and InvalidQOS: those pass when the controller has heard from accounting.
        (Access, Names("QOSNotAllowed AccountNotAllowed")),
        (JobLimit, Names("MaxMemPerLimit")),
        (Budget, Names("QOSUsageThreshold QOSGrpWallLimit AssocGrpWallLimit")),
    ];
    let code = reason.split([',', ' ']).next().unwrap_or_default();
    let has = |parts: &[&str]| parts.iter().any(|part| reason.contains(part));
    let is_limit = ["QOS", "Assoc", "Max"]
        .iter()
        .any(|it| code.starts_with(it));
    match CODES.iter().find(|(_, codes)| codes.has(code)) {
        _ if has(&["Reserved for maintenance"]) => Maintenance,
        // Slurm says these of nodes that are merely busy, too.
        _ if has(&[
            "May be reserved for other job",
            "Nodes required for job are",
        ]) =>
        {
            Resources
        }
        _ if has(&["requeued held", "in held state"]) => HeldAfterFailure,
        _ if has(&["not permitted to use this partition"]) => Access,
        Some(&(kind, _)) => kind,
        None if !is_limit => Other,
        None if has(&["PerJob", "PerNode", "QOSMin"]) && !has(&["PerUser", "PerAccount"]) => {
            JobLimit
        }
        None if has(&["Minutes"]) && !has(&["RunMinutes"]) => Budget,
        None => UsageLimit,
    }
}

/// The state of a node as sinfo gives it, if the node then takes no jobs.
pub(super) fn unavailable_state(state: &str) -> Option<&str> {
    let word = state.trim_end_matches(|c: char| !c.is_ascii_alphabetic());
    match word {
        _ if Names("down drained draining fail failing future").has(word) => Some(word),
        "maint" => Some("in maintenance"),
        "inval" => Some("misconfigured"),
        _ => state.ends_with('*').then_some("not responding"),
    }
}
