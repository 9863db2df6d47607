//! `prof html`, as far as that goes without a browser.

use base64::Engine;
use prof_user::binary::symbols::Library;
use prof_user::capture::{Header, Loss, Record, Sample, Section, Sink, Timer};
use prof_user::model::{Collector, Detail, Selection};
use prof_user::render::html::{self, Options};
use serde_json::{Value, json};

use crate::capture::{clock, in_kernel, kernel_profile, native, of, task};
use crate::desk::Desk;
use crate::program::KERNEL;

fn page(desk: &Desk, options: &str) -> String {
    desk.succeed(&format!("prof html capture --elf kernel.elf {options}")).stdout
}

fn data(page: &str) -> Value {
    let encoded = page.split_once("id=\"data\">").unwrap().1.split_once('<').unwrap().0;
    let packed = base64::engine::general_purpose::STANDARD.decode(encoded).unwrap();
    serde_json::from_reader(flate2::read::GzDecoder::new(&packed[..])).unwrap()
}

#[test]
fn the_page_opens_with_the_findings_and_spreads_a_loss_over_its_time() {
    let (name, header) = ("<b>@data@", Header { timer: Some(Timer::Maskable), ..KERNEL.header(0) });
    let desk = Desk::new(&native(&header, |capture| {
        for (count, task, function) in [(120, task(1, name), "leaf"), (68, task(2, "two"), "mid")] {
            capture
                .record(Record::Task(&task))
                .add(count, of(&task, in_kernel(&[function, "main"])));
        }
        capture.record(Record::Loss(Loss { cpu: Some(0), samples: 12, ..Loss::default() }));
    }));
    let page = page(&desk, "");
    for sentence in [
        "The hottest code is <code>leaf</code> (60.0%) and <code>mid</code> (34.0%).",
        "tasks are <code>&lt;b&gt;@data@</code> (60.0%) and <code>two</code> (34.0%).",
        "The kernel lost 12 samples (6%)",
        "cannot see code that runs with interrupts masked",
    ] {
        assert!(page.contains(sentence), "no {sentence:?} in {page}");
    }
    // The last three samples, and the loss after them, in slots of five ticks.
    let time = &data(&page)["time"];
    assert_eq!(time["slot_ns"], 5_000_000);
    assert_eq!(time["ticks"].as_array().unwrap()[37..], [3, 2, 5, 5]);
}

#[test]
fn stand_ins_fill_the_time_on_either_side_of_their_neighbour() {
    let mut collector = Collector::new(Detail::Timeline, None);
    let section = Section { events: vec![clock(1000)], ..Section::default() };
    collector.record(Record::Section(&section));
    // Of the ticks 0 to 29, the ring kept 0, 14 and 29.
    for (at, skipped) in [(0, &[6][..]), (14, &[7, 7]), (29, &[7])] {
        let kept = Sample { time_ns: Some(at * 1_000_000), ..in_kernel(&["leaf"]) };
        collector.record(Record::Sample(&kept));
        for &weight in skipped {
            collector.record(Record::Sample(&Sample { weight, stands_in: true, ..kept.clone() }));
        }
    }
    let mut library = Library::new(&[], None, false).unwrap();
    let profile = collector.profile(&mut library, &Selection::default()).unwrap();
    let mut page = Vec::new();
    html::write(
        &profile,
        &Options { title: "", schedule: None, source_directories: None },
        &mut page,
    )
    .unwrap();
    assert_eq!(data(str::from_utf8(&page).unwrap())["time"]["ticks"], json!([5, 5, 5, 5, 5, 5]));
}

#[test]
fn the_page_holds_only_the_source_near_sampled_lines_or_none() {
    let desk = Desk::new(&kernel_profile(&[(100, &["leaf", "main"])]));
    let source = data(&page(&desk, ""))["files"][0]["excerpt"].to_string();
    assert!(source.contains("MARK(in_leaf)") && !source.contains("in_unmask"), "{source}");
    assert_eq!(data(&page(&desk, "--no-source"))["files"][0]["excerpt"], json!({}));
    assert_eq!(data(&page(&desk, "capture"))["time"], Value::Null);
    desk.fail("prof html capture --elf kernel.elf -o kernel.elf", &["is an input"]);
}
