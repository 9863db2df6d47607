//! The Linux system calls that static programs need.

mod files;
mod memory;
mod paths;
mod processes;
mod time;

use linux_raw_sys::general as linux;

use crate::arch::trap::TrapFrame;
use crate::errno::{EINTR, EINVAL, ENOSYS, Errno, Result};
use crate::memory::user;
use crate::task::{self, exec, process, scheduler, signal};
use crate::workload;
use paths::WORKING_DIRECTORY as HERE;

/// Runs the call in `frame`. Returns its number if a signal interrupted it and it may be restarted.
pub fn handle(frame: &mut TrapFrame) -> Option<usize> {
    let number = frame.rax;
    let result = call(number as u32, frame);
    frame.rax = result.unwrap_or_else(|Errno(error)| (error as usize).wrapping_neg());
    let may_restart = matches!(
        number as u32,
        linux::__NR_read
            | linux::__NR_write
            | linux::__NR_writev
            | linux::__NR_ioctl
            | linux::__NR_wait4
    );
    (may_restart && result == Err(EINTR)).then_some(number)
}

#[expect(non_upper_case_globals, reason = "Linux's names")]
fn call(number: u32, frame: &mut TrapFrame) -> Result<usize> {
    use linux::*;
    let [a, b, c, d] = [frame.rdi, frame.rsi, frame.rdx, frame.r10];
    match number {
        __NR_read => files::read(a, b, c),
        __NR_write => files::write(a, b, c),
        __NR_writev => files::write_gathered(a, b, c),
        __NR_lseek => files::get(a)?.object.seek(b as isize, c as u32),
        __NR_ioctl => files::get(a)?.object.ioctl(b as u32, c),
        __NR_close => files::close(a),
        __NR_pipe => files::pipe(a, 0),
        __NR_pipe2 => files::pipe(a, b as u32),
        __NR_dup => files::control(a, F_DUPFD, 0),
        __NR_dup2 => files::duplicate(a, b, 0),
        __NR_dup3 => files::duplicate(a, b, c as u32),
        __NR_fcntl => files::control(a, b as u32, c),
        __NR_poll => files::poll(a, b, u64::try_from(c as i32).ok().map(|ms| ms * 1_000_000)),
        __NR_ppoll => files::poll(a, b, time::read_duration(c)?),
        __NR_fsync | __NR_fdatasync => files::get(a).map(|_| 0),

        __NR_open => paths::open(HERE, a, b as u32, c as u32),
        __NR_openat => paths::open(a, b, c as u32, d as u32),
        __NR_stat | __NR_lstat => paths::status(HERE, a, b),
        __NR_newfstatat => paths::status(a, b, c),
        __NR_fstat => paths::file_status(a, b),
        __NR_access => paths::find(HERE, a).map(|_| 0),
        __NR_faccessat | __NR_faccessat2 => paths::find(a, b).map(|_| 0),
        __NR_readlink => paths::find(HERE, a).and(Err(EINVAL)),
        __NR_readlinkat => paths::find(a, b).and(Err(EINVAL)),
        __NR_getdents64 => paths::list(a, b, c),
        __NR_mkdir => paths::make_directory(a, b as u32),
        __NR_unlink | __NR_rmdir => paths::remove(HERE, a),
        __NR_unlinkat => paths::remove(a, b),
        __NR_rename => paths::rename(a, b),
        __NR_chmod => paths::set_permissions(a, b as u32),
        __NR_chdir => paths::change_directory(a),
        __NR_getcwd => paths::working_directory(a, b),
        __NR_umask => Ok(0o022),

        __NR_brk => memory::set_break(a),
        __NR_mmap => memory::map(a, b, c, d as u32),
        __NR_munmap => memory::unmap(a, b),
        __NR_mprotect => memory::protect(a, b, c),

        __NR_fork => processes::clone(frame, 0, 0, 0),
        __NR_vfork => processes::clone(frame, CLONE_VM | CLONE_VFORK, 0, 0),
        __NR_clone => processes::clone(frame, a as u32, b, d),
        __NR_execve => {
            let (arguments, environment) = (user::strings(b)?, user::strings(c)?);
            exec::execute(frame, &paths::resolve(HERE, a)?, &arguments, &environment).map(|()| 0)
        }
        __NR_exit | __NR_exit_group => process::exit(a as u8),
        __NR_wait4 => processes::wait(a as i32, b, c as u32),
        __NR_getpid | __NR_gettid | __NR_set_tid_address => Ok(task::current().id as usize),
        __NR_getppid => processes::parent(),
        __NR_getuid | __NR_geteuid | __NR_getgid | __NR_getegid | __NR_getgroups => Ok(0),
        __NR_arch_prctl => processes::set_segment_base(a, b),
        __NR_prctl => processes::control(a, b),
        __NR_sched_setaffinity => processes::set_affinity(a, c),
        __NR_sched_getaffinity => processes::affinity(b, c),
        __NR_sched_yield => {
            scheduler::yield_now();
            Ok(0)
        }
        __NR_prlimit64 => processes::limit(b as u32, d),
        __NR_uname => processes::system_name(a),
        __NR_getrandom => processes::random(a, b),

        __NR_kill | __NR_tkill => processes::kill(a as u32, b as u32),
        __NR_tgkill => processes::kill(b as u32, c as u32),
        __NR_rt_sigaction => processes::signal_action(a as u32, b, c),
        __NR_rt_sigprocmask => processes::signal_mask(a as u32, b, c),
        __NR_rt_sigsuspend => processes::suspend(a),
        __NR_rt_sigreturn => signal::return_from_handler(frame),
        __NR_pause => processes::suspend(0),

        __NR_clock_gettime => time::write(b, 1),
        __NR_gettimeofday => time::write(a, 1000),
        __NR_time => time::seconds(a),
        __NR_nanosleep => time::sleep(0, a, b),
        __NR_clock_nanosleep => time::sleep(b as u32, c, d),

        workload::SYSTEM_CALL => workload::run(a, b),

        // No other thread can be waiting, and a fault is always fatal.
        __NR_futex | __NR_set_robust_list | __NR_sigaltstack | __NR_madvise | __NR_setgid
        | __NR_setuid => Ok(0),
        // Their callers fall back on others, or do without.
        __NR_clone3 | __NR_statx | __NR_rseq | __NR_mremap | __NR_sendfile | __NR_sysinfo
        | __NR_alarm | __NR_utimensat => Err(ENOSYS),
        _ => {
            println!("kernel: system call {number} is not implemented");
            Err(ENOSYS)
        }
    }
}
