//! Linux's error numbers.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub u32);

pub type Result<T> = core::result::Result<T, Errno>;

macro_rules! errors {
    ($($name:ident)*) => { $(pub const $name: Errno = Errno(linux_raw_sys::errno::$name);)* };
}

errors! {
    E2BIG EACCES EAGAIN EBADF ECHILD EEXIST EFAULT EINTR EINVAL EISDIR EMFILE ENAMETOOLONG ENODEV
    ENOENT ENOEXEC ENOMEM ENOSPC ENOSYS ENOTDIR ENOTEMPTY ENOTTY EPIPE ERANGE ESPIPE ESRCH
}
