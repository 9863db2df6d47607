//! Arbitrary calls on the device, against a model that knows nothing of rings or encoders.

use bytemuck::bytes_of;
use kernel_prof::abi::{self, Format};
use kernel_prof::{Device, Error, Handle, Memory, Node, Software};
use proptest::prelude::*;
use simulator::{Scene, Sim};

use crate::decoded::Decoded;
use crate::device::{attr, ioctl, read};
use crate::{assert_accounted, seeded};

#[derive(Clone, Debug)]
enum Call {
    Open { is_perf: bool, is_writable: bool, format: usize },
    Close,
    Read(usize),
    Poll,
    Configure(Option<Source>),
    WriteJunk(Vec<u8>),
    Ioctl(u32),
    Sample(Source, usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Timer,
    Allocation,
}

fn call() -> impl Strategy<Value = Call> {
    let source = || prop_oneof![3 => Just(Source::Timer), 1 => Just(Source::Allocation)];
    let requests = vec![abi::START, abi::START, abi::STOP, abi::DRAIN, abi::FINISH, 0x1234];
    prop_oneof![
        2 => (0..4_u8, 0..4_u8, 0..4_usize).prop_map(|(node, mode, format)| {
            Call::Open { is_perf: node == 0, is_writable: mode != 0, format }
        }),
        1 => Just(Call::Close),
        4 => prop_oneof![0..20_usize, 20..5000_usize].prop_map(Call::Read),
        1 => Just(Call::Poll),
        1 => prop::option::weighted(0.7, source()).prop_map(Call::Configure),
        1 => prop::collection::vec(128..=255_u8, 1..300).prop_map(Call::WriteJunk),
        4 => prop::sample::select(requests).prop_map(Call::Ioctl),
        5 => (source(), 1..40_usize).prop_map(|(source, count)| Call::Sample(source, count)),
    ]
}

struct File {
    handle: Handle,
    is_perf: bool,
    is_writable: bool,
    format: usize,
    bytes: Vec<u8>,
}

#[derive(Default)]
struct Model {
    config: Option<Source>,
    running: Option<Source>,
    is_background: bool,
    /// The background's samples are in the rings, whether it still runs or not.
    hides_from_perf: bool,
    /// The file that reads, and whether it is `/dev/perf`.
    reader: Option<(usize, bool)>,
    taken: u64,
}

impl Model {
    fn is_busy(&self) -> bool {
        self.running.is_some() && !self.is_background
    }

    fn end_background(&mut self) {
        (self.running, self.is_background, self.hides_from_perf) = (None, false, false);
    }

    /// Whether this file is turned away. If not, it now reads.
    fn refuses(&mut self, index: usize, file: &File) -> bool {
        if file.is_perf && self.hides_from_perf {
            return false;
        }
        let is_other =
            |(reader, is_perf): (usize, bool)| reader != index && !(is_perf && file.is_perf);
        let is_refused = self.reader.is_some_and(is_other);
        if !is_refused {
            self.reader = Some((index, file.is_perf));
        }
        is_refused
    }

    fn configure(&mut self, file: &File, source: Option<Source>) -> Result<usize, i32> {
        match source {
            _ if !file.is_writable => Err(9),
            _ if self.is_busy() => Err(if file.is_perf { 22 } else { 16 }),
            None => {
                self.config = self.config.filter(|_| !file.is_perf);
                Err(22)
            }
            Some(_) => {
                self.config = source;
                self.end_background();
                Ok(if file.is_perf { 0 } else { 352 })
            }
        }
    }

    /// `has_room` is what only the device knows: whether a section still fits.
    fn ioctl(
        &mut self,
        index: usize,
        file: &File,
        request: u32,
        has_room: bool,
    ) -> Result<(), i32> {
        match request {
            abi::START | abi::STOP if !file.is_writable => return Err(25),
            abi::START if file.is_perf && (self.is_busy() || self.config.is_none()) => {}
            abi::START if self.is_busy() => return Err(16),
            abi::START if !has_room && !self.hides_from_perf => {
                return if file.is_perf { Ok(()) } else { Err(28) };
            }
            abi::START => {
                self.end_background();
                self.running = self.config.or(Some(Source::Timer));
            }
            abi::STOP if file.is_perf && self.is_background => {}
            abi::STOP => (self.running, self.is_background) = (None, false),
            _ if file.is_perf => return Err(22),
            abi::DRAIN if self.running.is_none() => {
                (self.running, self.is_background, self.hides_from_perf) =
                    (Some(Source::Timer), true, true);
            }
            abi::DRAIN => {}
            abi::FINISH if !matches!(file.format, 1 | 2) => return Err(22),
            abi::FINISH if self.refuses(index, file) => return Err(16),
            abi::FINISH => {}
            _ => return Err(25),
        }
        Ok(())
    }
}

fn run(calls: Vec<(Call, prop::sample::Index)>) {
    let device: Device<Sim, Memory<2, 256, 16>> = Device::new(Sim::default());
    device.start_background(1000).unwrap();
    let mut model = Model {
        running: Some(Source::Timer),
        is_background: true,
        hides_from_perf: true,
        ..Model::default()
    };
    let (mut files, mut open): (Vec<File>, Vec<usize>) = Default::default();
    for (call, which) in calls {
        match call {
            Call::Open { is_perf, is_writable, format } => {
                let handle =
                    device.open(if is_perf { Node::Perf } else { Node::Prof }, is_writable);
                assert_eq!(ioctl(&device, &handle, abi::SET_FORMAT, format).is_ok(), !is_perf);
                let format = if is_perf { Format::LiteOs as usize } else { format };
                open.push(files.len());
                files.push(File { handle, is_perf, is_writable, format, bytes: Vec::new() });
            }
            Call::Sample(source, count) => (0..count).for_each(|index| {
                let scene = Scene::kernel(&[0x1000, 0x2000]).on(index % 2);
                match source {
                    Source::Timer => scene.tick(&device),
                    Source::Allocation => scene.during(|| device.event(Software::Allocation)),
                }
                model.taken += u64::from(model.running == Some(source));
            }),
            _ if open.is_empty() => {}
            _ => {
                let index = *which.get(&open);
                let file = &mut files[index];
                match call {
                    Call::Close => {
                        device.close(&file.handle).unwrap();
                        open.retain(|&other| other != index);
                        model.reader = model.reader.filter(|reader| reader.0 != index);
                    }
                    Call::Read(0) => {
                        assert!(read(&device, &file.handle, 0).unwrap_or_default().is_empty())
                    }
                    Call::Read(size) => {
                        let result = read(&device, &file.handle, size);
                        assert_eq!(result == Err(Error::Busy), model.refuses(index, file));
                        file.bytes.extend(result.unwrap_or_default());
                    }
                    Call::Poll => {
                        let result = device.poll(&file.handle);
                        assert_eq!(result == Err(Error::Busy), model.refuses(index, file));
                        if let Ok(is_readable) = result {
                            let byte = read(&device, &file.handle, 1);
                            assert_eq!(byte.is_ok(), is_readable);
                            file.bytes.extend(byte.unwrap_or_default());
                        }
                    }
                    Call::Configure(source) => {
                        let config = match source {
                            Some(Source::Timer) => attr(1, &[(0, 1000)], 0x60),
                            Some(Source::Allocation) => attr(2, &[(3, 1)], 0x60),
                            None => attr(2, &[(9, 1)], 0x60),
                        };
                        let result = device.write(&file.handle, bytes_of(&config));
                        assert_eq!(result.map_err(Error::errno), model.configure(file, source));
                    }
                    Call::WriteJunk(bytes) => assert!(device.write(&file.handle, &bytes).is_err()),
                    Call::Ioctl(request) => {
                        let result = ioctl(&device, &file.handle, request, 0).map_err(Error::errno);
                        assert_eq!(result, model.ioctl(index, file, request, device.is_running()));
                        if request == abi::DRAIN && result.is_ok() {
                            assert_eq!(device.stats().unwrap().kernel_hits, 0);
                        }
                    }
                    Call::Open { .. } | Call::Sample(..) => unreachable!(),
                }
            }
        }
        assert_eq!(device.is_running(), model.running.is_some());
        assert_accounted(&device, model.taken);
    }
    check_bytes(&files, device.stats().unwrap().delivered);
}

/// What each reader got is well formed, but for a last record that it did not finish.
fn check_bytes(files: &[File], delivered: u64) {
    let mut received = 0;
    for file in files {
        if matches!(file.format, 1 | 2) {
            let decoded = Decoded::new(&file.bytes);
            assert!(
                decoded.damage.iter().all(|damage| damage.samples.is_none()),
                "{:?}",
                decoded.damage
            );
            assert!(
                decoded.ends.iter().all(|end| end.taken == end.delivered + end.lost + end.filtered)
            );
            received += decoded.samples.len() as u64;
        } else if file.format == 0 {
            let mut rest = file.bytes.as_slice();
            while let Some(record) =
                rest.first().and_then(|&count| rest.get(..=8 * usize::from(count)))
            {
                assert!(record == crate::device::astral(&[0x1000, 0x2000]) || record[0] <= 3);
                (rest, received) = (&rest[record.len()..], received + 1);
            }
        }
    }
    if files.iter().all(|file| file.format != 3 || file.bytes.is_empty()) {
        // A frame that lacks only its last mark can be decoded, though it is not yet delivered.
        assert!(received == delivered || files.iter().any(|file| ends_one_byte_short(&file.bytes)));
    }
}

fn ends_one_byte_short(bytes: &[u8]) -> bool {
    !bytes.is_empty()
        && !matches!(bytes.last(), Some(0xC1 | b'\n'))
        && Decoded::new(bytes).damage.is_empty()
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn arbitrary_calls_give_the_results_of_the_model_and_lose_no_sample(
        calls in prop::collection::vec((call(), any::<prop::sample::Index>()), 0..80),
    ) {
        run(calls);
    }
}
