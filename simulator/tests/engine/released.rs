//! Captures that releases have written. These files never change, and must always open whole.

use prof_user::capture::{Arch, Period, Space};

use crate::decoded::{Decoded, frames};

#[test]
fn a_binary_capture_of_version_1_opens_whole() {
    let decoded = Decoded::clean(include_bytes!("../captures/version-1.prof"));
    let ends: Vec<_> =
        decoded.ends.iter().map(|end| (end.taken, end.delivered, end.lost)).collect();
    assert_eq!((ends, decoded.header.arch), (vec![(103, 63, 40)], Some(Arch::X86_64)));

    let (mut samples, section) = (decoded.samples.clone(), &decoded.sections[0]);
    samples.sort_by_key(|sample| sample.time_ns);
    assert_eq!(
        (samples.len(), section.id, section.events[0].period),
        (60, 7, Period::Nanoseconds(1_000_000))
    );
    for (index, sample) in (0..).zip(&samples) {
        let kernel = 0xFFFF_FFFF_8010_0000_u64;
        assert_eq!(
            frames(sample),
            [kernel + index, kernel + 0x100 * (index % 3), 0x40_1000, 0x40_2000]
        );
        let user = sample.stack.segments().last().unwrap();
        assert_eq!((user.space, user.hints), (Space::User, [Some(0x40_3000), None]));
        assert_eq!((sample.time_ns, sample.cpu), (Some(index << 20), Some(index as u32 % 2)));
        assert_eq!((sample.tid, sample.pid, sample.idle), (Some(5), Some(4), index == 9));
        assert_eq!((sample.weight, sample.late), if index == 11 { (3, true) } else { (1, false) });
    }
    let task = decoded.task_of(0).unwrap();
    assert_eq!((task.name.as_str(), task.parent, task.executed), ("/bin/old", Some(1), true));
    assert_eq!(decoded.arguments[&task.serial], ["/bin/old", "-x"]);
    let mapping = &decoded.mappings[0];
    assert_eq!((&mapping.range, mapping.offset), (&(0x40_1000..0x40_4000), Some(0x1000)));
    assert_eq!(
        (decoded.files_of(0), &mapping.build_id),
        (vec!["/bin/old"], &vec![0xC0, 0xC1, 0xF5])
    );
    let bins: Vec<_> = decoded.bins.iter().map(|bin| (bin.address, bin.size, bin.count)).collect();
    assert_eq!(bins, [(0x1004, 4, 3)]);
}

#[test]
fn a_firmwares_console_log_of_version_1_opens_whole() {
    let decoded = Decoded::new(include_bytes!("../captures/version-1-cortex-m.log"));
    assert_eq!((decoded.header.arch, &decoded.damage), (Some(Arch::Arm), &vec![]));
    assert_eq!((decoded.samples.len(), decoded.losses.as_slice()), (69, [(34, 219)].as_slice()));
    // The anchor is at 0x19DB, and the first steps from it are -6340, 5912, 0 and -4517.
    assert_eq!(frames(&decoded.samples[0]), [0x68A, 0x117 + 5912, 0x117]);
    assert!(decoded.console().starts_with("RTIC firmware is up"));
}

#[test]
fn dumps_of_version_1_open_whole() {
    let ordinary = Decoded::of_dump(include_bytes!("../captures/memory-1-ordinary-64.bin"));
    let flight = Decoded::of_dump(include_bytes!("../captures/memory-1-flight-64.bin"));
    for (decoded, taken) in [(ordinary.unwrap(), 20), (flight.unwrap(), 100)] {
        assert_eq!((decoded.header.arch, &decoded.damage), (Some(Arch::X86_64), &vec![]));
        assert_eq!((decoded.sections[0].id, decoded.samples.len() >= 20), (7, true));
        let newest = decoded.samples.iter().rev().zip((0..taken).rev());
        for (sample, number) in newest.take(20) {
            let kernel = (0..=number % 5).map(|frame| 0x10_0000 + number * 0x100 + frame * 2);
            let user = (number % 3 == 1).then_some(0x40_1000);
            assert_eq!(frames(sample), kernel.chain(user).collect::<Vec<u64>>());
            assert_eq!(
                (sample.time_ns, sample.cpu),
                (Some((2 + number) * 512_000), Some(number as u32 % 2))
            );
            assert_eq!((sample.idle, sample.late), (number % 3 == 0, number % 7 == 6));
        }
        let at = decoded.samples.iter().position(|sample| sample.tid == Some(5 << 33)).unwrap();
        let task = decoded.task_of(at).unwrap();
        assert_eq!((task.name.as_str(), task.pid, task.parent), ("/bin/old", Some(4), Some(1)));
        assert_eq!(decoded.arguments[&task.serial], ["/bin/old", "-x"]);
        assert_eq!(
            (decoded.files_of(at), &decoded.mappings[0].build_id),
            (vec!["/bin/old"], &vec![1, 2, 3])
        );
    }
}

#[test]
fn a_firmwares_dump_of_version_1_opens_whole() {
    let decoded = Decoded::of_dump(include_bytes!("../captures/memory-1-cortex-m.bin")).unwrap();
    assert_eq!((decoded.header.arch, &decoded.damage), (Some(Arch::Arm), &vec![]));
    assert_eq!((decoded.samples.len(), decoded.tasks.len()), (95, 31));
    assert_eq!(frames(&decoded.samples[94]), [0x2F94, 0x2FAB, 0x2FFF]);
    assert_eq!(decoded.samples[94].time_ns, Some(1_008_000_000));
    assert_eq!(decoded.task_of(94).unwrap().name, "parser");
}
