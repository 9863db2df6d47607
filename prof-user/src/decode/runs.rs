//! The runs in a capture. A log that stays open across resets holds one for each boot.

use anyhow::{Result, bail};

use crate::capture::{Header, Record, Sink};
use crate::failure::Failure;
use crate::terminal::{Notice, counted};

/// Of a longer list, only the last are shown.
const MAX_LISTED: usize = 20;

/// All that one boot of one build sent.
pub struct Run {
    /// Its latest, which says the most about the build.
    pub header: Header,
    pub samples: u64,
    /// No sample has come since an end record.
    pub has_ended: bool,
}

/// A sink that numbers the runs from 1, and passes on the records of those that are chosen.
pub struct Runs<'a> {
    /// Empty for all.
    chosen: &'a [usize],
    next: &'a mut dyn Sink,
    runs: Vec<Run>,
    is_passing: bool,
}

impl<'a> Runs<'a> {
    pub fn new(chosen: &'a [usize], next: &'a mut dyn Sink) -> Self {
        Self { chosen, next, runs: Vec::new(), is_passing: true }
    }

    fn header(&mut self, header: &Header) {
        match self.runs.last_mut() {
            Some(run) if header.continues(&run.header) => run.header.clone_from(header),
            _ => {
                self.runs.push(Run { header: header.clone(), samples: 0, has_ended: false });
                self.is_passing = self.chosen.is_empty() || self.chosen.contains(&self.runs.len());
            }
        }
    }

    /// Remarks on the runs if nobody chose among several, and gives them.
    pub fn finish(self) -> Result<Vec<Run>> {
        let count = self.runs.len();
        if let Some(absent) = self.chosen.iter().find(|&&number| !(1..=count).contains(&number)) {
            let held = counted(count as u64, "run");
            let failure = Failure::usage(format!("there is no run {absent}: it holds {held}"));
            bail!(failure.help("prof info lists them"));
        }
        if self.chosen.is_empty() && self.runs.iter().filter(|run| run.samples > 0).count() > 1 {
            let heading = format!("the capture holds {count} runs, which are summed; --run picks");
            for notice in listing(heading, &self.runs) {
                self.next.record(Record::Remark(&notice));
            }
        }
        Ok(self.runs)
    }
}

/// A note with `heading`, and then one for each run.
pub fn listing(heading: String, runs: &[Run]) -> impl Iterator<Item = Notice> {
    let listed = (1..).zip(runs).skip(runs.len().saturating_sub(MAX_LISTED));
    let lines = listed.map(|(number, Run { header, samples, .. })| {
        let id: String = header.build_id.iter().take(8).map(|byte| format!("{byte:02x}")).collect();
        let build = match &header.code {
            _ if !id.is_empty() => format!(", build id {id}"),
            Some(code) => format!(", code checksum {:08x}", code.crc32),
            None => String::new(),
        };
        format!("  run {number}: {}{build}", counted(*samples, "sample"))
    });
    [heading].into_iter().chain(lines).map(Notice::note)
}

impl Sink for Runs<'_> {
    #[inline]
    fn record(&mut self, record: Record<'_>) {
        let samples = match record {
            Record::Sample(_) => 1,
            Record::Bin(bin) => bin.count,
            Record::Header(header) => {
                self.header(header);
                0
            }
            _ => 0,
        };
        if let Some(run) = self.runs.last_mut() {
            run.samples = run.samples.saturating_add(samples);
            run.has_ended = matches!(record, Record::End(_)) || run.has_ended && samples == 0;
        }
        if self.is_passing {
            self.next.record(record);
        }
    }
}
