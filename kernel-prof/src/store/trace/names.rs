//! The names of objects, interrupts, spans and marks. Only their addresses are kept, and the reader
//! fetches the text when the stream first needs it.

use core::ffi::c_char;
use core::ptr::with_exposed_provenance;
use core::sync::atomic::Ordering::{Acquire, Release};

use crate::store::slot::{Slot, Table};
use crate::store::tasks::NAME_BYTES;
use crate::sync::{Atomic, Word, Word32};

/// Text that lasts for good: a `&'static str`, or a string of C's.
#[derive(Clone, Copy)]
pub struct Name {
    pub(crate) address: usize,
    /// At most this many bytes, and none from a NUL on.
    pub(crate) limit: usize,
}

impl From<&'static str> for Name {
    #[inline(always)]
    fn from(text: &'static str) -> Self {
        Self { address: text.as_ptr().expose_provenance(), limit: text.len().min(NAME_BYTES) }
    }
}

impl Name {
    /// # Safety
    /// `text` must end in a NUL, and never change or go away.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn from_c(text: *const c_char) -> Self {
        Self { address: text.expose_provenance(), limit: NAME_BYTES }
    }

    /// # Safety
    /// Both fields must be those of one `Name` that a constructor gave.
    pub(crate) unsafe fn bytes(self) -> &'static [u8] {
        let (text, mut length) = (with_exposed_provenance::<u8>(self.address), 0);
        // SAFETY: the text lasts, and can be read up to the limit or its NUL. Volatile keeps this
        // from becoming a call to the C library.
        unsafe {
            while length < self.limit && text.add(length).read_volatile() != 0 {
                length += 1;
            }
            core::slice::from_raw_parts(text, length)
        }
    }
}

/// A name's address and limit.
pub(crate) type NameSlot = Slot<[Word; 2]>;

/// The key of an interrupt's name. No object has such an address.
#[inline(always)]
pub(crate) const fn interrupt_key(number: u32) -> u64 {
    1 << 62 | number as u64
}

pub(crate) struct Names<'a> {
    pub(super) table: Table<'a, [Word; 2]>,
    pub(super) changes: &'a Word32,
}

impl<'a> Names<'a> {
    #[inline(always)]
    fn find(&self, key: u64) -> Option<&'a NameSlot> {
        Table { ..self.table }.find(key)
    }

    /// Replaces or removes a name. One that finds no room is left out.
    pub(crate) fn set(&self, key: u64, name: Option<Name>) {
        let old = self.find(key).filter(|slot| slot.end(key, |_| ()).is_some());
        old.inspect(|slot| slot.forget_if_ended());
        if let Some(name) = name
            && let Some(entry) = self.table.claim(key)
        {
            entry[0].set(name.address);
            entry[1].set(name.limit);
            entry.publish();
        }
        if old.is_some() || name.is_some() {
            // Release: pairs with the Acquire in `changes`.
            self.changes.increment(Release);
        }
    }

    pub(crate) fn get(&self, key: u64) -> &'static [u8] {
        let read =
            |[address, limit]: &[Word; 2]| Name { address: address.get(), limit: limit.get() };
        // SAFETY: the slot gives only what one `set` wrote.
        self.find(key)
            .and_then(|slot| slot.get(key, read))
            .map_or(&[], |name| unsafe { name.bytes() })
    }

    /// Grows with each change.
    #[inline(always)]
    pub(crate) fn changes(&self) -> u32 {
        // Acquire: pairs with the Release in `set`. A look after this finds the new name.
        self.changes.load(Acquire)
    }
}
