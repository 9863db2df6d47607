//! Finding the rule for an address.
//!
//! Every index is checked, so a damaged table gives a wrong rule or none, but never a fault.

use core::hint::cold_path;

use crate::format::anchor;
use crate::format::table::{ENTRY, PAGE, Rule, Span, Table, U16, U32};
use crate::kernel::Arch;

/// What the table has for a return address: a rule by its number, or that it has none. Never 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Found(pub(super) usize);

impl Found {
    /// The table does not have the address.
    pub(super) const UNCOVERED: Self = Self(1);
    /// No call comes before the address: it is 0, or the start of a function.
    pub(super) const PLANTED: Self = Self(2);
    const FIRST_RULE: usize = 3;
}

/// Whether rows start at an address, or just before it.
#[derive(Clone, Copy)]
pub(super) enum Site {
    Usual,
    /// See [`Found::PLANTED`].
    Planted,
    /// The byte before it may have a rule of its own, which is not that of the instruction there.
    /// A Thumb-1 `switch` returns to its cases like that.
    Case,
}

/// The parts of a [`Table`] that a walk needs, and the span in which the last address lay.
#[repr(C)]
pub(super) struct Index<'a> {
    /// That span's first address, and how many it has. The one just past its code is among them.
    start: usize,
    addresses: usize,
    span_pages: *const U32,
    offsets: &'a [u8],
    /// As many as there are offsets.
    rows: *const U16,
    rules: &'a [Rule],
    spans: &'a [Span],
    pages: &'a [U32],
}

impl<'a> Index<'a> {
    #[inline(always)]
    pub(super) fn new(table: &'a [u8]) -> Option<Self> {
        let Table { spans, pages, offsets, rows, rules, .. } = Table::parse(table)?;
        let rows = rows.get(..offsets.len())?.as_ptr();
        Some(Self {
            start: 0,
            addresses: 0,
            span_pages: pages.as_ptr(),
            pages,
            offsets,
            rows,
            rules,
            spans,
        })
    }

    /// The middle of the longest span.
    #[inline(always)]
    pub(super) fn middle(&self) -> usize {
        let (mut middle, mut longest) = (0, 0);
        for span in self.spans {
            let length = span.length.get() as usize;
            if length > longest {
                (middle, longest) = (start_of(span).wrapping_add(length / 2), length);
            }
        }
        middle
    }

    #[inline(always)]
    pub(super) fn rule(&self, found: Found) -> Option<&'a Rule> {
        self.rules.get(found.0.wrapping_sub(Found::FIRST_RULE))
    }

    /// The rule for the byte before `address`. `None` if the table does not have it.
    #[inline(always)]
    pub(super) fn find(&mut self, address: usize, arch: Arch) -> Option<(Found, Site)> {
        if address.wrapping_sub(self.start) >= self.addresses {
            cold_path();
            self.move_to(address)?;
        }
        let offset = address.wrapping_sub(self.start);
        // SAFETY: `move_to` found an entry for each of the span's pages, and one more.
        let [first, end] = unsafe { &*self.span_pages.add(offset / PAGE).cast::<[U32; 2]>() };
        let (first, end) = (first.get() as usize, end.get() as usize);
        let offsets = self.offsets.get(..end)?.get(first..).filter(|page| page.len() <= PAGE)?;
        // SAFETY: `new` found a row for each offset, and no index below is past the page's last.
        let row = |index: usize| unsafe { (*self.rows.add(index)).get() };

        // Rows that start before this apply. They are spread about evenly over their page.
        let limit = offset % PAGE;
        let mut before = offsets.len() * limit / PAGE;
        let mut site = Site::Usual;
        while offsets.get(before).is_some_and(|&start| usize::from(start) < limit) {
            before += 1;
        }
        while offsets.get(before.wrapping_sub(1)).is_some_and(|&start| usize::from(start) >= limit)
        {
            before -= 1;
        }
        if offsets.get(before).is_some_and(|&start| usize::from(start) == limit) {
            cold_path();
            site = if row(first + before) & ENTRY != 0 { Site::Planted } else { site };
        }
        let index = (first + before).wrapping_sub(1);
        let Some(&start) = self.offsets.get(index) else { return Some((Found::UNCOVERED, site)) };
        if arch == Arch::Arm && (usize::from(start) + 1) % PAGE == limit {
            cold_path();
            site = Site::Case;
        }
        Some((Found(usize::from(row(index) & !ENTRY) + Found::FIRST_RULE), site))
    }

    #[inline(always)]
    fn move_to(&mut self, address: usize) -> Option<()> {
        for span in self.spans {
            let length = span.length.get() as usize;
            if address.wrapping_sub(start_of(span)) <= length {
                let pages = self.pages.get(span.first_page.get() as usize..)?;
                self.span_pages = pages.get(..length / PAGE + 2)?.as_ptr();
                (self.start, self.addresses) = (start_of(span), length.wrapping_add(1));
                return Some(());
            }
        }
        None
    }
}

#[inline(always)]
fn start_of(span: &Span) -> usize {
    anchor().wrapping_add(span.start.get() as usize)
}
