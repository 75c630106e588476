//! What the output shows as a whole, and no pattern can say: a match's `shows`.

use super::backtrace::{self, Culprit};
use super::progress::Progress;
use super::world::World;
use crate::case::Case;
use crate::knowledge::{Sign, Texts};

pub(super) struct Signs<'c> {
    pub(super) world: World,
    at_work: bool,
    pub(super) culprit: Option<Culprit<'c>>,
}

/// The variables that a sign gives.
pub(super) fn variables(sign: Sign) -> &'static [&'static str] {
    match sign {
        Sign::CopiesOfOne => &["asked", "side_by_side"],
        Sign::FewerRanks => &["asked", "size"],
        Sign::AtWork => &[],
        Sign::Backtrace => &["frame", "frame_file", "frame_owner", "starting", "hung"],
    }
}

impl<'c> Signs<'c> {
    pub(super) fn read(case: &'c Case, progress: &Progress<'_>) -> Self {
        Self {
            at_work: progress.was_at_work(),
            world: World::read(case, progress),
            culprit: backtrace::culprit(case),
        }
    }

    /// The values and the lines of a sign, if the output shows it.
    pub(super) fn find(&self, sign: Sign) -> Option<(Texts, Vec<usize>)> {
        let flag = |holds| if holds { "yes" } else { "" }.to_owned();
        let (values, lines) = match sign {
            Sign::CopiesOfOne => {
                let copies = self.world.copies.as_ref()?;
                let asked = copies.asked.map(|it| it.to_string()).unwrap_or_default();
                (vec![asked, flag(copies.side_by_side)], copies.lines.clone())
            }
            Sign::FewerRanks => {
                let it = self.world.shortfall.as_ref()?;
                let values = vec![it.asked.to_string(), it.size.to_string()];
                (values, it.lines.clone())
            }
            Sign::AtWork => self.at_work.then(Default::default)?,
            Sign::Backtrace => {
                let it = self.culprit.as_ref()?;
                let owner = it.owner.map(|owner| owner.name.clone()).unwrap_or_default();
                let values = vec![
                    it.place.clone(),
                    it.file.into(),
                    owner,
                    flag(it.starting),
                    flag(it.who.is_some()),
                ];
                (values, Vec::from_iter(it.at))
            }
        };
        let names = variables(sign).iter().map(|&name| name.to_owned());
        Some((names.zip(values).collect(), lines))
    }
}
