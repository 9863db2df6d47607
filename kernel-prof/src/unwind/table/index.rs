//! Finding the row for an address.

use zerocopy::little_endian::U32;

use super::format::{PAGE, Row, Rule, Span, Table};
use crate::wire::anchor;

/// A table, and the span that the last address was in.
pub(super) struct Index<'a> {
    spans: &'a [Span],
    all_pages: &'a [U32],
    rows: &'a [Row],
    rules: &'a [Rule],
    start: usize,
    /// One more than the span's length, since a return address may be its end.
    limit: usize,
    pages: &'a [U32],
}

impl<'a> Index<'a> {
    #[inline(always)]
    pub(super) fn new(bytes: &'a [u8]) -> Option<Self> {
        let Table { spans, pages, rows, rules, .. } = Table::parse(bytes)?;
        Some(Self { spans, all_pages: pages, rows, rules, start: 0, limit: 0, pages: &[] })
    }

    /// The row that starts at `address`, and the last one before it.
    #[inline(never)]
    pub(super) fn find(&mut self, address: usize) -> (Option<&'a Row>, Option<&'a Row>) {
        if !self.covers(address) {
            return (None, None);
        }
        let offset = address.wrapping_sub(self.start);
        let (page, within) = (offset / PAGE, (offset % PAGE) as u8);
        let (Some(first), Some(end)) = (self.pages.get(page), self.pages.get(page + 1)) else {
            return (None, None);
        };
        let first = first.get() as usize;
        let Some(rows) = self.rows.get(first..end.get() as usize) else { return (None, None) };
        let place = rows.partition_point(|row| row.offset < within);
        let at = rows.get(place).filter(|row| row.offset == within);
        (at, self.rows.get((first + place).wrapping_sub(1)))
    }

    #[inline(always)]
    pub(super) fn rule(&self, row: &Row) -> Option<&'a Rule> {
        self.rules.get(usize::from(row.rule.get() & !Row::ENTRY))
    }

    /// Whether the table has this address. If so, its span becomes the current one.
    #[inline(always)]
    pub(super) fn covers(&mut self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.limit || self.enter_span(address)
    }

    #[cold]
    #[inline(never)]
    fn enter_span(&mut self, address: usize) -> bool {
        self.spans.iter().any(|span| {
            self.start = anchor().wrapping_add(span.start.get() as usize);
            self.limit = (span.length.get() as usize).wrapping_add(1);
            self.pages = self.all_pages.get(span.first_page.get() as usize..).unwrap_or(&[]);
            address.wrapping_sub(self.start) < self.limit
        })
    }
}
