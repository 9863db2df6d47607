//! `prof recv gdb:`, against a server with the habits of real ones.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use crate::desk::Desk;
use crate::dumps::crashed;
use crate::folder::Ran;

#[derive(Clone, Copy, Default)]
struct Habits {
    /// What it answers to `qSupported`.
    features: &'static str,
    /// It refuses a longer read.
    most_bytes: Option<usize>,
    /// Some packets are damaged in each direction, and others come unasked.
    is_noisy: bool,
    /// It halts only when it is interrupted.
    keeps_running: bool,
    /// Each read finds other bytes in the first CPU's state.
    never_halts: bool,
}

struct Server {
    habits: Habits,
    stream: BufReader<TcpStream>,
    start: u64,
    memory: Vec<u8>,
    /// Where the first CPU's state is in it.
    state: usize,
    commands: Vec<String>,
}

/// With run-length encoding, whose count may be no `#` or `$`, and a needless escape.
fn packet(text: &str) -> String {
    let mut body = String::new();
    for run in text.as_bytes().chunk_by(|a, b| a == b).flat_map(|run| run.chunks(90)) {
        match run.len() {
            1 if run[0] == b'7' => body += "}\x17",
            ..4 | 7 | 8 => body += str::from_utf8(run).unwrap(),
            length => body.extend([run[0], b'*', length as u8 + 28].map(char::from)),
        }
    }
    format!("${body}#{:02x}", body.bytes().fold(0, u8::wrapping_add))
}

impl Server {
    fn byte(&mut self) -> Option<u8> {
        let mut byte = [0];
        self.stream.read_exact(&mut byte).ok().map(|()| byte[0])
    }

    fn say(&mut self, text: &str) {
        _ = self.stream.get_mut().write_all(text.as_bytes());
    }

    fn read(&mut self, arguments: &str) -> String {
        let (address, length) = arguments.split_once(',').unwrap();
        let [address, length] = [address, length].map(|it| u64::from_str_radix(it, 16).unwrap());
        self.memory[self.state] += u8::from(self.habits.never_halts);
        match self.memory.get(address.wrapping_sub(self.start) as usize..) {
            _ if self.habits.most_bytes.is_some_and(|most| length > most as u64) => {
                "E.too long".into()
            }
            Some(rest @ [_, ..]) => {
                rest.iter().take(length as usize).map(|it| format!("{it:02X}")).collect()
            }
            _ => "E14".into(),
        }
    }

    fn serve(&mut self) -> Option<()> {
        let mut last = String::new();
        self.say(&packet("T02thread:01;"));
        loop {
            match self.byte()? {
                b'$' => {}
                b'-' => {
                    self.say(&last);
                    continue;
                }
                3 => {
                    self.habits.keeps_running = false;
                    self.say(&packet("S02"));
                    continue;
                }
                _ => continue,
            }
            let mut command = Vec::new();
            self.stream.read_until(b'#', &mut command).ok()?;
            command.pop();
            let sum = format!("{:02x}", command.iter().copied().fold(0, u8::wrapping_add));
            assert_eq!(sum.as_bytes(), [self.byte()?, self.byte()?]);
            let command = String::from_utf8(command).unwrap();
            self.commands.push(command.clone());
            let noise = self.habits.is_noisy.then_some(self.commands.len() % 5);
            if noise == Some(0) {
                self.say("-");
                continue;
            }
            self.say("+");
            last = packet(&match command.split_at(1) {
                ("q", _) => self.habits.features.to_owned(),
                ("?", _) => if self.habits.keeps_running { "OK" } else { "S05" }.to_owned(),
                ("m", arguments) if !self.habits.keeps_running => self.read(arguments),
                ("c", _) => continue,
                _ => panic!("{command} was not expected"),
            });
            match noise {
                Some(1) => self.say(&last.replacen('$', "$1", 1)),
                Some(2) => self.say(&format!("{}%Stop:S05#00{last}", packet("O6869"))),
                _ => self.say(&last),
            }
        }
    }
}

/// Runs `prof recv`, with a search that begins in memory that is not there. Gives the commands.
fn receive(desk: &Desk, habits: Habits, is_there: bool, options: &str) -> (Ran, Vec<String>) {
    let (start, mut memory) = crashed(1000);
    memory.iter_mut().filter(|_| !is_there).for_each(|byte| *byte = 0);
    let (page, end) = (start & !4095, start + memory.len() as u64);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = thread::spawn(move || {
        let stream = listener.accept().unwrap().0;
        stream.set_nodelay(true).unwrap();
        let memory = [vec![0; (start - page) as usize], memory].concat();
        let (stream, commands) = (BufReader::new(stream), Vec::new());
        let state = (start.next_multiple_of(64) - page) as usize;
        let mut server = Server { habits, stream, start: page, memory, state, commands };
        server.serve();
        server.commands
    });
    let search = format!("--search {:#x}..{end:x}", page - 8192);
    let ran = desk.run(&format!("prof recv gdb:{address} {search} -o capture {options}"));
    (ran, server.join().unwrap())
}

#[test]
fn the_memory_comes_through_and_the_target_goes_on() {
    let plain = Habits { features: "qXfer:features:read+;PacketSize=1000", ..Habits::default() };
    for habits in [
        plain,
        Habits::default(),
        Habits { features: "PacketSize=47", ..plain },
        Habits { most_bytes: Some(200), keeps_running: true, ..plain },
        Habits { is_noisy: true, features: "", ..plain },
    ] {
        let desk = Desk::new(b"old");
        let (ran, commands) = receive(&desk, habits, true, "");
        assert_eq!(
            (ran.status, commands.last().unwrap().as_str()),
            (Some(0), "c"),
            "{}",
            ran.stderr
        );
        let folded = desk.succeed("prof export -f folded capture --elf kernel.elf");
        assert!(folded.stdout.contains("main;mid;leaf 3\n") && !folded.stderr.contains("damage"));
    }
    let (ran, commands) = receive(&Desk::new(b""), plain, true, "--leave-halted");
    assert!(ran.status == Some(0) && commands.last().unwrap().starts_with('m'));
}

#[test]
fn a_failure_names_its_cause_spares_the_old_file_and_lets_the_target_go_on() {
    let desk = Desk::new(b"old");
    let running = Habits { never_halts: true, ..Habits::default() };
    for (habits, is_there, cause) in
        [(Habits::default(), false, "no profiler"), (running, true, "ran on")]
    {
        let (ran, commands) = receive(&desk, habits, is_there, "");
        ran.says(&[cause]);
        assert_eq!((ran.status, desk.text("capture").as_str()), (Some(1), "old"));
        assert_eq!(commands.last().unwrap(), "c");
    }

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    assert_eq!(desk.run(&format!("prof recv gdb:{address}")).status, Some(2));
    let console = thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        stream.write_all("login: ".repeat(500).as_bytes()).unwrap();
        _ = stream.read_to_end(&mut Vec::new());
    });
    desk.fail(&format!("prof recv gdb:{address} --elf kernel.elf"), &["no GDB server"]);
    console.join().unwrap();
}
