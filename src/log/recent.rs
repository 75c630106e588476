//! The latest lines that were not kept, in case they turn out to be context or the end.

/// How many lines are held, which is also the length of the tail of a long output.
pub(super) const TAIL: usize = 256;

/// Why a line was not kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum SkipReason {
    /// It says the same as the kept line at this position.
    Repeat(usize),
    /// It differs from that line only in numbers, and enough of its kind were kept.
    Alike(usize),
    /// There was no room.
    #[default]
    Omitted,
}

/// Where a line came from.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place {
    pub(super) source: usize,
    pub(super) number: u64,
}

#[derive(Clone, Default)]
pub(super) struct Skipped {
    pub(super) raw: Vec<u8>,
    pub(super) place: Place,
    pub(super) reason: SkipReason,
}

/// A ring whose buffers are used again.
#[derive(Default)]
pub(super) struct Recent {
    slots: Vec<Skipped>,
    pushed: usize,
}

impl Recent {
    pub(super) fn push(&mut self, raw: &[u8], place: Place, reason: SkipReason) {
        let at = self.pushed % TAIL;
        if at == self.slots.len() {
            self.slots.push(Skipped::default());
        }
        let slot = &mut self.slots[at];
        slot.raw.clear();
        slot.raw.extend_from_slice(raw);
        (slot.place, slot.reason) = (place, reason);
        self.pushed += 1;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pushed == 0
    }

    pub(super) fn clear(&mut self) {
        self.pushed = 0;
    }

    pub(super) fn newest_first(&self) -> impl Iterator<Item = &Skipped> {
        let held = self.pushed.saturating_sub(TAIL)..self.pushed;
        held.rev().map(|count| &self.slots[count % TAIL])
    }
}
