//! Writes a configuration to the device, and runs the session that it describes.

use kernel_prof::{Device, Kernel, Memory, Node, Registers, Software, Space, Task, Window, abi};

struct Board;

impl Kernel for Board {
    fn window(&self, _: usize, _: Space) -> Option<Window> {
        None
    }

    fn task(&self) -> Task {
        Task::new(3).in_process(2)
    }

    fn has_hook(&self, _: Software) -> bool {
        true
    }
}

pub fn configure(bytes: &[u8]) {
    for (node, format) in [
        (Node::Prof, abi::Format::Native),
        (Node::Prof, abi::Format::LiteOs),
        (Node::Perf, abi::Format::LiteOs),
    ] {
        let device: Device<Board, Memory<1, 256, 16, 4, 4>> = Device::new(Board);
        let handle = device.open(node, true);
        // Any of these may be refused.
        _ = device.ioctl(&handle, abi::SET_FORMAT, format as usize, &mut []);
        _ = device.write(&handle, bytes);
        _ = device.ioctl(&handle, abi::START, 0, &mut []);
        for pc in 0..4 {
            device.tick(&Registers::new(pc, 0, 0));
            device.event(Software::TaskSwitch);
        }
        _ = device.ioctl(&handle, abi::STOP, 0, &mut []);
        _ = device.summary().map(|summary| summary.to_string());
        // The line `finish` ends one stream early, and the samples then come in the next.
        for _stream in 0..2 {
            while let Ok(1..) = device.read(&handle, &mut [0; 100]) {}
        }
        let stats = device.stats().expect("nothing contends");
        assert_eq!(stats.taken, stats.delivered + stats.lost + stats.filtered + stats.drained);
    }
}
