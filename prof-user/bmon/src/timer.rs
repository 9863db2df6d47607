//! SIGVTALRM at each kernel tick that the process spends in user mode.
//!
//! bprof used an interval timer, which outlives `exec` and then kills the new program. A POSIX
//! timer ends at `exec`. But before Linux 6.4 its signal goes to the main thread and not to the one
//! that ran, so there a program changes to the interval timer once it has started a thread.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr};
use core::{mem, ptr};

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// Linux's id for the user time of the calling process: `MAKE_PROCESS_CPUCLOCK(0, CPUCLOCK_VIRT)`.
const USER_TIME_CLOCK: libc::clockid_t = !0 << 3 | 1;
const FIRST_KERNEL_THAT_SIGNALS_THE_RUNNING_THREAD: (u32, u32) = (6, 4);

// Relaxed throughout: all are set before the timer is armed, by a system call.
static TIMER: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
static HAS_TIMER: AtomicBool = AtomicBool::new(false);
static MUST_WATCH_THREADS: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    /// glibc clears it before it starts a thread.
    static __libc_single_threaded: c_char;
}

pub fn start(handler: Handler) -> bool {
    let is_old = kernel_version()
        .is_some_and(|version| version < FIRST_KERNEL_THAT_SIGNALS_THE_RUNNING_THREAD);
    MUST_WATCH_THREADS.store(is_old, Relaxed);
    // SAFETY: zeroes are a valid `sigaction`, and the handler is safe in a signal.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        libc::sigaction(libc::SIGVTALRM, &action, ptr::null_mut()) == 0
            && libc::pthread_atfork(None, None, Some(restart_in_child)) == 0
            && arm()
    }
}

/// Asks for the shortest interval, which the kernel rounds up to its tick.
fn arm() -> bool {
    let mut timer = ptr::null_mut();
    // SAFETY: zeroes are valid for both structures, and every pointer is to a live local.
    unsafe {
        let mut event: libc::sigevent = mem::zeroed();
        event.sigev_notify = libc::SIGEV_SIGNAL;
        event.sigev_signo = libc::SIGVTALRM;
        if libc::timer_create(USER_TIME_CLOCK, &mut event, &mut timer) != 0 {
            return false;
        }
        TIMER.store(timer, Relaxed);
        HAS_TIMER.store(true, Relaxed);
        let mut times: libc::itimerspec = mem::zeroed();
        (times.it_value.tv_nsec, times.it_interval.tv_nsec) = (1000, 1000);
        libc::timer_settime(timer, 0, &times, ptr::null_mut()) == 0
    }
}

/// A child inherits no timer. It is likely to `exec`, so it never takes the interval timer.
extern "C" fn restart_in_child() {
    MUST_WATCH_THREADS.store(false, Relaxed);
    HAS_TIMER.store(false, Relaxed);
    arm();
}

/// Called in the signal handler. Its calls are plain system calls that succeed, so `errno` stays.
pub fn follow_threads() {
    // SAFETY: glibc documents the flag for reading at any time.
    let has_threads = unsafe { (&raw const __libc_single_threaded).read_volatile() } == 0;
    if has_threads && MUST_WATCH_THREADS.swap(false, Relaxed) {
        stop();
        set_interval_timer(1);
    }
}

pub fn stop() {
    MUST_WATCH_THREADS.store(false, Relaxed);
    if HAS_TIMER.swap(false, Relaxed) {
        // SAFETY: `arm` made this timer, and the swap lets only one caller delete it.
        unsafe { libc::timer_delete(TIMER.load(Relaxed)) };
    } else {
        set_interval_timer(0);
    }
}

fn set_interval_timer(microseconds: libc::suseconds_t) {
    let interval = libc::timeval { tv_sec: 0, tv_usec: microseconds };
    let times = libc::itimerval { it_interval: interval, it_value: interval };
    // SAFETY: the pointer is to a live local.
    unsafe { libc::setitimer(libc::ITIMER_VIRTUAL, &times, ptr::null_mut()) };
}

fn kernel_version() -> Option<(u32, u32)> {
    // SAFETY: zeroes are a valid `utsname`.
    let mut system: libc::utsname = unsafe { mem::zeroed() };
    // SAFETY: the release is a C string, and stays an empty one if the call fails.
    let release = unsafe {
        libc::uname(&mut system);
        CStr::from_ptr(system.release.as_ptr())
    };
    let mut numbers = release.to_bytes().split(|byte| !byte.is_ascii_digit()).map(|digits| {
        digits
            .iter()
            .fold(0u32, |number, digit| number.wrapping_mul(10).wrapping_add((digit - b'0').into()))
    });
    Some((numbers.next()?, numbers.next()?))
}
