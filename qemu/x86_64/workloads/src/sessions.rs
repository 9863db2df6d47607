//! Many short sessions, with a different loop on each CPU and a reader running.

use std::fs::File;
use std::hint::black_box;
use std::io::{self, Write};

use kernel_prof::abi::{self, Format};

use crate::device::Device;
use crate::loads::Load;
use crate::shared::spin;
use crate::system::{self, Child};

const PERIOD_US: u32 = 100;

macro_rules! loops {
    ($($name:ident $microseconds:literal),*) => {
        const LOOPS: [Load; 4] = [$($name),*];
        $(#[inline(never)] fn $name() { spin($microseconds) })*
    };
}

loops!(loop_0 1000, loop_1 1001, loop_2 1002, loop_3 1003);

/// Prints how many samples were taken, delivered and lost.
pub fn run(cycles: usize, path: &str) -> io::Result<()> {
    let control = Device::open(Format::Native)?;
    control.configure(PERIOD_US)?;
    let before = control.status()?;
    let start = |(cpu, load): (usize, Load)| {
        Child::looping(move || {
            system::pin_to(cpu).map(|()| crate::loads::repeat(usize::MAX, black_box(load)))
        })
    };
    let workers = LOOPS.into_iter().enumerate().map(start).collect::<io::Result<Vec<_>>>()?;
    let (done, mut tell_done) = io::pipe()?;
    let reader = Child::fork(|| read_until(&done, path))?;

    for cycle in 0..cycles {
        control.command(abi::START, cycle)?;
        let taken = control.status()?.taken;
        while control.status()?.taken < taken + 2 {
            spin(100);
        }
        control.command(abi::STOP, 0)?;
        let at_stop = control.status()?.taken;
        spin(2000);
        assert_eq!(control.status()?.taken, at_stop, "a sample arrived after stop had returned");
    }
    tell_done.write_all(b"!")?;
    reader.join()?;
    workers.into_iter().try_for_each(Child::kill)?;
    let after = control.status()?;
    println!("taken {}", after.taken - before.taken);
    println!("delivered {}", after.delivered - before.delivered);
    println!("lost {}", after.lost - before.lost);
    Ok(())
}

/// Copies stream after stream into one file, until told and nothing is left.
fn read_until(done: &io::PipeReader, path: &str) -> io::Result<()> {
    let (device, mut file, mut buffer) =
        (Device::open(Format::Native)?, File::create(path)?, [0; 16384]);
    loop {
        let is_last = is_readable(done);
        while let Some(bytes @ [_, ..]) = device.read(&mut buffer)? {
            file.write_all(bytes)?;
        }
        if is_last && device.status()?.buffered == 0 {
            return Ok(());
        }
        system::sleep_us(2000);
    }
}

fn is_readable(pipe: &impl std::os::fd::AsRawFd) -> bool {
    let mut watch = libc::pollfd { fd: pipe.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: one entry, which outlives the call.
    unsafe { libc::poll(&mut watch, 1, 0) == 1 }
}
