use kernel_prof::abi;
use nix::errno::Errno;

use super::fake::Fake;
use super::parse;
use crate::guest::control::{self, Read, Start};

#[test]
fn read_prints_liteos_hex() {
    for (size, result, text) in [
        ("0x10", Ok(vec![0, 0xEF, 0xEF, 0xEF, 1]), " 00 ef ef ef\n 01\n"),
        ("4", Ok(vec![1, 2, 3, 4, 5]), " 01 02 03 04\n\n"),
        ("4", Err(Errno::EINVAL), "\n"),
        ("0", Ok(vec![1]), ""),
    ] {
        let mut out = Vec::new();
        parse::<Read>(size, &[]).unwrap().run(&Fake::with_reads([result]), &mut out).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), text);
    }
}

#[test]
fn list_shows_only_the_events_that_exist() {
    let (mut device, mut out) = (Fake::empty(), Vec::new());
    device.capabilities.events = [0, 1, 0b1000, 0];
    control::list(&device, &mut out).unwrap();
    assert_eq!(
        String::from_utf8(out).unwrap(),
        "\n\t clock                                     [Timed event]\
         \n\t mem-alloc                              [Software event]\n\n"
    );
}

#[test]
fn start_keeps_the_configuration_unless_given_one() {
    let device = Fake::empty();
    parse::<Start>("0x10", &[]).unwrap().run(&device).unwrap();
    assert_eq!(*device.requests.borrow(), [(abi::START, 16)]);
    assert!(device.config.get().is_none());

    parse::<Start>("-e mux-pend", &[]).unwrap().run(&device).unwrap();
    assert_eq!({ device.config.get().unwrap().kind }, abi::KIND_SOFTWARE);
}

#[test]
fn stop_sends_only_the_stop_and_names_a_refusal() {
    let device = Fake::empty();
    control::stop(&device).unwrap();
    assert_eq!(device.requests(), [abi::STOP]);

    device.refusals.borrow_mut().push((abi::STOP, Errno::EIO));
    let message = control::stop(&device).unwrap_err().to_string();
    assert!(message.contains("stop") && message.contains(Errno::EIO.desc()), "{message}");
}
