//! What a capture's source is able to tell. The records cannot say what they never hold.

/// Plain facts about a capture's format, from whoever read it.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// Only to be shown.
    pub name: String,
    /// Every sample comes from a stack walk, so one without callers is a walk that failed.
    pub always_walks: bool,
    /// Samples say whether the CPU was idle, and whether interrupts were masked.
    pub has_flags: bool,
    pub counts_losses: bool,
    /// It holds only what had not been sent, and no trace events.
    pub is_dump: bool,
    /// The most callers that a sample has room for, if no setting can change that.
    pub most_callers: Option<usize>,
    /// Its paths are those of the machine that reads it.
    pub has_host_paths: bool,
    /// It has a report tool of its own, whose rows ours are to equal.
    pub has_own_report: bool,
}
