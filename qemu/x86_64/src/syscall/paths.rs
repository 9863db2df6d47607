//! System calls on names.

use alloc::string::String;
use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::general::{AT_FDCWD, S_IFIFO, SEEK_CUR};

use super::files;
use crate::errno::{EINVAL, ENOENT, ENOTDIR, ERANGE, Result};
use crate::fs::{self, Kind, Node};
use crate::memory::{PAGE_SIZE, user};
use crate::task::current;

pub const WORKING_DIRECTORY: usize = AT_FDCWD as usize;

/// The absolute path that the string at `address` names, seen from the descriptor `directory`.
pub fn resolve(directory: usize, address: usize) -> Result<String> {
    let path = user::string(address)?;
    let start = match directory as i32 {
        _ if path.is_empty() => return Err(ENOENT),
        AT_FDCWD => current().process.lock().directory.clone(),
        _ => files::get(directory)?.node.as_ref().ok_or(ENOTDIR)?.path(),
    };
    Ok(fs::absolute(&start, &path))
}

pub fn find(directory: usize, path: usize) -> Result<Arc<Node>> {
    fs::find(&resolve(directory, path)?)
}

pub fn open(directory: usize, path: usize, flags: u32, permissions: u32) -> Result<usize> {
    files::install(fs::open(&resolve(directory, path)?, flags, permissions)?, 0, flags)
}

pub fn status(directory: usize, path: usize, address: usize) -> Result<usize> {
    match user::read::<u8>(path)? {
        0 => file_status(directory, address),
        _ => write_status(Some(&*find(directory, path)?), address),
    }
}

pub fn file_status(descriptor: usize, address: usize) -> Result<usize> {
    write_status(files::get(descriptor)?.node.as_deref(), address)
}

/// Fills a `struct stat`.
fn write_status(node: Option<&Node>, address: usize) -> Result<usize> {
    let inode = node.map_or(0, |node| core::ptr::from_ref(node).addr() as u32 as usize);
    let mode = node.map_or(S_IFIFO | 0o600, Node::mode) as usize;
    let size = node.and_then(Node::contents).map_or(0, |contents| contents.len());
    let mut words = [0; 18];
    let (device, links, owner, special, blocks) = (1, 1, 0, 0, size.div_ceil(512));
    words[..9]
        .copy_from_slice(&[device, inode, links, mode, owner, special, size, PAGE_SIZE, blocks]);
    user::write(address, &words)
}

/// `getdents64`.
pub fn list(descriptor: usize, address: usize, length: usize) -> Result<usize> {
    const NAME_OFFSET: usize = 19;
    let (file, buffer) = (files::get(descriptor)?, user::bytes_mut(address, length)?);
    let directory = file.node.as_ref().filter(|node| node.is_directory()).ok_or(ENOTDIR)?;
    let mut used = 0;
    for name in fs::children(&directory.path()).iter().skip(file.object.seek(0, SEEK_CUR)?) {
        let size = (NAME_OFFSET + name.len() + 1).next_multiple_of(8);
        let Some(entry) = buffer.get_mut(used..used + size) else {
            return if used == 0 { Err(EINVAL) } else { Ok(used) };
        };
        let position = file.object.seek(1, SEEK_CUR)?.to_ne_bytes();
        entry.fill(0);
        entry[..16].copy_from_slice([position, position].as_flattened());
        entry[16..18].copy_from_slice(&(size as u16).to_ne_bytes());
        entry[NAME_OFFSET..][..name.len()].copy_from_slice(name.as_bytes());
        used += size;
    }
    Ok(used)
}

pub fn make_directory(path: usize, permissions: u32) -> Result<usize> {
    fs::create(&resolve(WORKING_DIRECTORY, path)?, permissions, Kind::Directory).map(|_| 0)
}

pub fn remove(directory: usize, path: usize) -> Result<usize> {
    fs::remove(&resolve(directory, path)?).map(|()| 0)
}

pub fn rename(old: usize, new: usize) -> Result<usize> {
    fs::rename(&resolve(WORKING_DIRECTORY, old)?, &resolve(WORKING_DIRECTORY, new)?).map(|()| 0)
}

pub fn set_permissions(path: usize, permissions: u32) -> Result<usize> {
    find(WORKING_DIRECTORY, path)?.permissions.store(permissions & 0o777, Relaxed);
    Ok(0)
}

pub fn change_directory(path: usize) -> Result<usize> {
    let node = find(WORKING_DIRECTORY, path)?;
    current().process.lock().directory = node.is_directory().then(|| node.path()).ok_or(ENOTDIR)?;
    Ok(0)
}

pub fn working_directory(address: usize, length: usize) -> Result<usize> {
    let path = current().process.lock().directory.clone() + "\0";
    if path.len() > length {
        return Err(ERANGE);
    }
    user::bytes_mut(address, path.len())?.copy_from_slice(path.as_bytes());
    Ok(path.len())
}
