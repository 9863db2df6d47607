//! An open regular file or directory.

use alloc::sync::Arc;

use linux_raw_sys::general::{SEEK_CUR, SEEK_END, SEEK_SET};
use spin::mutex::SpinMutex;

use super::Node;
use super::file::Object;
use crate::errno::{EINVAL, EISDIR, ENOSPC, Result};

pub struct Cursor {
    node: Arc<Node>,
    append: bool,
    /// In a directory it counts entries.
    position: SpinMutex<usize>,
}

impl Cursor {
    pub fn new(node: Arc<Node>, append: bool) -> Self {
        Self { node, append, position: SpinMutex::new(0) }
    }
}

impl Object for Cursor {
    fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        let mut position = self.position.lock();
        let contents = self.node.contents().ok_or(EISDIR)?;
        let rest = contents.get(*position..).unwrap_or_default();
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        *position += count;
        Ok(count)
    }

    fn write(&self, bytes: &[u8]) -> Result<usize> {
        let mut position = self.position.lock();
        let mut contents = self.node.contents().ok_or(EISDIR)?;
        let contents = contents.to_mut();
        let start = if self.append { contents.len() } else { *position };
        let end = start + bytes.len();
        if let Some(growth) = end.checked_sub(contents.len()) {
            contents.try_reserve(growth).map_err(|_| ENOSPC)?;
            contents.resize(end, 0);
        }
        contents[start..end].copy_from_slice(bytes);
        *position = end;
        Ok(bytes.len())
    }

    fn seek(&self, offset: isize, whence: u32) -> Result<usize> {
        let mut position = self.position.lock();
        let origin = match whence {
            SEEK_SET => 0,
            SEEK_CUR => *position,
            SEEK_END => self.node.contents().map_or(0, |contents| contents.len()),
            _ => return Err(EINVAL),
        };
        *position = origin.checked_add_signed(offset).filter(|&to| to < 1 << 48).ok_or(EINVAL)?;
        Ok(*position)
    }
}
