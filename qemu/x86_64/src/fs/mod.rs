//! The file system: one map in memory, from absolute paths to nodes.

mod archive;
mod devices;
pub mod file;
pub mod pipe;
mod regular;
mod tty;

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use linux_raw_sys::general::{
    O_ACCMODE, O_APPEND, O_CREAT, O_DIRECTORY, O_EXCL, O_RDONLY, O_TRUNC, S_IFCHR, S_IFDIR, S_IFREG,
};
use spin::mutex::{SpinMutex, SpinMutexGuard};

use crate::errno::{EEXIST, EISDIR, ENOENT, ENOTDIR, ENOTEMPTY, Result};
use file::{File, Object};

static TREE: SpinMutex<BTreeMap<String, Arc<Node>>> = SpinMutex::new(BTreeMap::new());

/// A file of the boot archive stays there until it is written to.
type Contents = Cow<'static, [u8]>;
/// Opens a device, for writing or not.
pub type Driver = fn(bool) -> Box<dyn Object>;

pub struct Node {
    /// Its first name; links give it more.
    path: String,
    /// Accessed with relaxed ordering: a value on its own.
    pub permissions: AtomicU32,
    kind: Kind,
}

pub enum Kind {
    Directory,
    Regular(SpinMutex<Contents>),
    Device(Driver),
}

impl Node {
    pub fn path(&self) -> String {
        self.path.clone()
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.kind, Kind::Directory)
    }

    pub fn mode(&self) -> u32 {
        self.permissions.load(Relaxed)
            | match self.kind {
                Kind::Directory => S_IFDIR,
                Kind::Regular(_) => S_IFREG,
                Kind::Device(_) => S_IFCHR,
            }
    }

    pub fn contents(&self) -> Option<SpinMutexGuard<'_, Contents>> {
        if let Kind::Regular(contents) = &self.kind { Some(contents.lock()) } else { None }
    }

    pub fn executable_contents(&self) -> Option<Contents> {
        self.contents().filter(|_| self.mode() & 0o111 != 0).map(|contents| contents.clone())
    }
}

pub fn init(archive: &'static [u8]) {
    for path in ["/", "/dev", "/tmp"] {
        create(path, 0o755, Kind::Directory).expect("the tree is empty");
    }
    for &(path, driver) in devices::ALL {
        create(path, 0o600, Kind::Device(driver)).expect("/dev is empty");
    }
    archive::unpack(archive).expect("the boot archive is sound");
}

/// `path` as seen from `directory`, without `.`, `..` or doubled slashes.
pub fn absolute(directory: &str, path: &str) -> String {
    let start = if path.starts_with('/') { "" } else { directory };
    let mut names = Vec::new();
    for name in start.split('/').chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    String::from("/") + &names.join("/")
}

fn parent(path: &str) -> &str {
    &path[..path.rfind('/').unwrap_or(0).max(1)]
}

pub fn find(path: &str) -> Result<Arc<Node>> {
    TREE.lock().get(path).cloned().ok_or(ENOENT)
}

pub fn create(path: &str, permissions: u32, kind: Kind) -> Result<Arc<Node>> {
    let node = Arc::new(Node {
        path: path.into(),
        permissions: AtomicU32::new(permissions & 0o777),
        kind,
    });
    link(path, node.clone()).map(|()| node)
}

pub fn link(path: &str, node: Arc<Node>) -> Result<()> {
    if path != "/" && !find(parent(path))?.is_directory() {
        return Err(ENOTDIR);
    }
    let mut tree = TREE.lock();
    if tree.contains_key(path) {
        return Err(EEXIST);
    }
    tree.insert(path.into(), node);
    Ok(())
}

pub fn remove(path: &str) -> Result<()> {
    if !children(path).is_empty() {
        return Err(ENOTEMPTY);
    }
    TREE.lock().remove(path).map(drop).ok_or(ENOENT)
}

/// Only files can be renamed.
pub fn rename(old: &str, new: &str) -> Result<()> {
    let node = find(old)?;
    if node.is_directory() {
        return Err(EISDIR);
    }
    if old == new {
        return Ok(());
    }
    if find(new).is_ok() {
        remove(new)?;
    }
    link(new, node).and_then(|()| remove(old))
}

/// The names in a directory.
pub fn children(directory: &str) -> Vec<String> {
    let tree = TREE.lock();
    let paths = tree.keys().filter(|path| *path != "/" && parent(path) == directory);
    paths.map(|path| path[directory.len()..].trim_start_matches('/').into()).collect()
}

pub fn open(path: &str, flags: u32, permissions: u32) -> Result<Arc<File>> {
    let node = match find(path) {
        Ok(_) if flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL => return Err(EEXIST),
        Err(_) if flags & O_CREAT != 0 => {
            create(path, permissions & !0o022, Kind::Regular(SpinMutex::default()))?
        }
        found => found?,
    };
    let object = match &node.kind {
        Kind::Directory if flags & O_ACCMODE != O_RDONLY => return Err(EISDIR),
        Kind::Directory => Box::new(regular::Cursor::new(node.clone(), false)),
        _ if flags & O_DIRECTORY != 0 => return Err(ENOTDIR),
        Kind::Device(driver) => driver(flags & O_ACCMODE != O_RDONLY),
        Kind::Regular(contents) => {
            if flags & O_TRUNC != 0 {
                *contents.lock() = Contents::default();
            }
            Box::new(regular::Cursor::new(node.clone(), flags & O_APPEND != 0))
        }
    };
    Ok(File::new(object, Some(node), flags))
}
