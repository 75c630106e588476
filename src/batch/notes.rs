//! Notes on submitted jobs, for schedulers that forget a job's script and folder, or all of it.

use std::io::Write;
use std::path::PathBuf;

use crate::case::JobState;
use crate::launch::batch_hook;
use crate::scheduler::{Batch, JobId, Record};

fn name(batch: &Batch, whole_id: &str) -> PathBuf {
    let name = format!("{}-{whole_id}.submitted.json", batch.title);
    name.replace(['/', ' '], "-").into()
}

/// Completes a job's records, from what was `told` as it was submitted, or else from the note of that.
///
/// `answered` is whether the scheduler could be asked.
pub(super) fn apply(
    batch: &Batch,
    id: &JobId,
    told: Option<&Record>,
    records: &mut Vec<Record>,
    answered: bool,
) {
    if let Some(told) = told {
        records.iter_mut().for_each(|it| it.add_earlier(told));
        // Without it, only a later `job` knows less.
        records.first().and_then(|record| write(batch, record));
        return;
    }
    let whole_id = records.first().map_or(&id.id, |it| &it.whole_id);
    let Some(mut note) = read(batch, whole_id) else {
        return;
    };
    let same = records.iter_mut().filter(|it| it.is_same_job(&note));
    same.for_each(|it| it.add_earlier(&note));
    if records.is_empty() && answered {
        let job = &mut note.job;
        (job.state, job.wait, job.reason, note.queued) = (JobState::Unknown, None, None, false);
        job.gaps = vec![format!(
            "{} does not know the job now, so how it ended is not known. The rest was noted when it was submitted.",
            batch.title
        )];
        records.push(note);
    }
}

fn write(batch: &Batch, record: &Record) -> Option<()> {
    let folder = batch_hook::tidy_folder()?;
    let mut file = tempfile::NamedTempFile::new_in(&folder).ok()?;
    file.write_all(&serde_json::to_vec(record).ok()?).ok()?;
    let path = folder.join(name(batch, &record.whole_id));
    file.persist(path).ok().map(drop)
}

fn read(batch: &Batch, whole_id: &str) -> Option<Record> {
    let bytes = std::fs::read(batch_hook::folder()?.join(name(batch, whole_id))).ok()?;
    serde_json::from_slice(&bytes).ok()
}
