//! Writes `bmon.out`: an `unsigned long` address and a 32-bit count for each byte that was hit.

use core::ffi::{CStr, c_char, c_int};

use kernel_prof::Histogram;

const CANNOT_WRITE: &CStr = c"bmon: cannot write bmon.out";

unsafe extern "C" {
    /// Gives nothing in a set-user-id program, whose caller must not choose where it writes.
    fn secure_getenv(name: *const c_char) -> *const c_char;
}

/// An error is a message to put before `errno`'s.
pub fn write(histogram: &Histogram<'_>) -> Result<(), &'static CStr> {
    let descriptor = open()?;
    // SAFETY: the descriptor is ours, the stream is used only while it is open, and each buffer
    // is a live local of the length given.
    unsafe {
        // Forked processes write the same file, so it is emptied only under a lock.
        libc::flock(descriptor, libc::LOCK_EX);
        libc::ftruncate(descriptor, 0);
        let stream = libc::fdopen(descriptor, c"w".as_ptr());
        if stream.is_null() {
            return Err(CANNOT_WRITE);
        }
        let put = |bytes: &[u8]| libc::fwrite(bytes.as_ptr().cast(), bytes.len(), 1, stream) == 1;
        let written = histogram
            .bins()
            .all(|(address, count)| put(&address.to_ne_bytes()) && put(&count.to_ne_bytes()));
        if libc::fclose(stream) == 0 && written { Ok(()) } else { Err(CANNOT_WRITE) }
    }
}

/// It does not change directory, since other exit handlers may yet run.
fn open() -> Result<c_int, &'static CStr> {
    // SAFETY: every path is a C string, and the directory's descriptor is ours to close.
    unsafe {
        let named = secure_getenv(c"BPROFDIR".as_ptr());
        let path = if named.is_null() || *named == 0 { c".".as_ptr() } else { named };
        let directory = libc::open(path, libc::O_PATH | libc::O_DIRECTORY | libc::O_CLOEXEC);
        if directory < 0 {
            return Err(c"bmon: cannot write bmon.out in $BPROFDIR");
        }
        let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_CLOEXEC;
        let file = libc::openat(directory, c"bmon.out".as_ptr(), flags, 0o666);
        libc::close(directory);
        if file < 0 { Err(CANNOT_WRITE) } else { Ok(file) }
    }
}
