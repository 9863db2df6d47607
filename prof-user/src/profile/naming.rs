//! Turns sampled stacks into interned locations, functions and modules.

use std::rc::Rc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::collect::Boot;
use super::placing::{Context, Place, Placer};
use super::{Function, FunctionId, FunctionKind, Line, Location, LocationId, Module, ModuleId};
use crate::exact::{Frame, Settler};
use crate::record::{Arch, End, Segment, Space, Stack};
use crate::symbols::{Image, Library, SourceFrame, base_name, demangle};

/// The most inlined frames at one address. The innermost ones are kept.
const MAX_INLINED: usize = 256;

/// How much is read from the debug information.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd)]
pub enum Depth {
    #[default]
    Symbols,
    Lines,
    /// Inlined functions, but for those of Rust's standard library.
    OwnInlined,
    Inlined,
}

/// What became of the callers of the code that was running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callers {
    Found,
    /// None at all, or a gap within the first few.
    Cut,
}

/// A gap this close to the sampled function hides the callers that matter.
const NEAR_FRAMES: usize = 2;

pub struct Namer<'a> {
    pub tables: Tables,
    boots: &'a [Boot],
    placer: Placer<'a>,
    settler: Settler,
    frames: Vec<Frame>,
    /// `None` for a frame that is all the profiler's own.
    known: FxHashMap<(Context, Frame, bool), Option<LocationId>>,
}

#[derive(Default)]
pub struct Tables {
    pub modules: Vec<Module>,
    pub functions: Vec<Function>,
    pub locations: Vec<Location>,
    module_ids: FxHashMap<(Space, Option<*const Image>, String), ModuleId>,
    function_ids: FxHashMap<(ModuleId, String), FunctionId>,
    location_ids: FxHashMap<(ModuleId, u64, bool), Option<LocationId>>,
    markers: FxHashMap<(Space, &'static str), LocationId>,
    files: FxHashMap<String, Rc<str>>,
    depth: Depth,
}

impl<'a> Namer<'a> {
    pub fn new(
        boots: &'a [Boot],
        library: &'a mut Library,
        depth: Depth,
        settler: Settler,
    ) -> Result<Self> {
        Ok(Self {
            tables: Tables { depth, ..Tables::default() },
            boots,
            placer: Placer::new(boots, library)?,
            settler,
            frames: Vec::new(),
            known: FxHashMap::default(),
        })
    }

    /// Appends the stack's locations, innermost first: at least one.
    pub fn stack(
        &mut self,
        stack: &Stack,
        boot: usize,
        user_space: Option<u64>,
        locations: &mut Vec<LocationId>,
    ) -> Result<Callers> {
        let (mut truncated, mut callers) = (false, None);
        let mut segments = stack.segments().peekable();
        while let Some(segment) = segments.next() {
            let space = segment.space;
            let context =
                Context { boot, space, user_space: user_space.filter(|_| space == Space::User) };
            self.settle(&segment, context)?;
            let found = self.frames.iter().take_while(|frame| **frame != Frame::Gap).count();
            let has_gap = found < self.frames.len();
            let cut = found == 1 && segments.peek().is_none() || has_gap && found <= NEAR_FRAMES;
            callers.get_or_insert(if cut { Callers::Cut } else { Callers::Found });
            if segment.end == End::DepthLimit {
                truncated = true;
                self.frames.pop_if(|frame| *frame == Frame::Gap);
                self.frames.extend(segments.peek().map(|_| Frame::Gap));
            }
            for index in 0..self.frames.len() {
                let is_hook = segment.starts_at_return && locations.is_empty();
                locations.extend(self.frame(context, self.frames[index], is_hook)?);
            }
        }
        if locations.is_empty() {
            let name = if stack.space() == Space::User { "[user]" } else { "[no stack]" };
            locations.push(self.tables.marker(stack.space(), name));
        }
        if truncated {
            locations.push(self.tables.marker(Space::Kernel, "[truncated]"));
        }
        Ok(callers.unwrap_or(Callers::Found))
    }

    fn settle(&mut self, segment: &Segment<'_>, context: Context) -> Result<()> {
        let mut failure = None;
        let mut locate = |address| match self.placer.place(context, address) {
            Ok(Place::Image(image, linked)) => Some((image, linked)),
            other => {
                failure = failure.take().or(other.err());
                None
            }
        };
        self.frames.clear();
        self.settler.settle(segment, &mut locate, &mut self.frames);
        failure.map_or(Ok(()), Err)
    }

    fn frame(
        &mut self,
        context: Context,
        frame: Frame,
        is_hook: bool,
    ) -> Result<Option<LocationId>> {
        if let Some(&known) = self.known.get(&(context, frame, is_hook)) {
            return Ok(known);
        }
        let location = match frame {
            Frame::Gap => Some(self.tables.marker(context.space, "[gap]")),
            Frame::Interrupted(address) => self.code(context, address, 0, false)?,
            // The call may be its function's last instruction, or end an inlined one.
            Frame::Return(address) => self.code(context, address, 1, is_hook)?,
        };
        self.known.insert((context, frame, is_hook), location);
        Ok(location)
    }

    fn code(
        &mut self,
        context: Context,
        mut address: u64,
        back: u64,
        is_hook: bool,
    ) -> Result<Option<LocationId>> {
        let arch = self.boots[context.boot].header.arch.or_else(|| self.placer.arch());
        if arch == Some(Arch::Arm) {
            // Cortex-M's EXC_RETURN values stand where a handler's return address would.
            if back == 1 && address >> 8 == 0x00FF_FFFF {
                return Ok(Some(self.tables.marker(context.space, "[exception]")));
            }
            address &= !1;
        }
        let space = context.space;
        let (module, inside) = match self.placer.place(context, address.saturating_sub(back))? {
            Place::Image(image, linked) => {
                let name = image.path().file_name().unwrap_or_default().to_string_lossy().into();
                (self.tables.module(space, name, Some(image)), linked)
            }
            Place::Missing(path, offset) => {
                let name = if path.is_empty() { "anonymous" } else { base_name(path) };
                (self.tables.module(space, name.to_owned(), None), offset)
            }
            Place::Unknown => {
                let name = if space == Space::User { UNKNOWN_USER } else { UNKNOWN_KERNEL };
                (self.tables.module(space, name.to_owned(), None), address.saturating_sub(back))
            }
        };
        Ok(self.tables.location(module, inside, address, is_hook))
    }
}

pub const UNKNOWN_KERNEL: &str = "[kernel]";
pub const UNKNOWN_USER: &str = "[unknown]";

impl Tables {
    fn module(&mut self, space: Space, name: String, image: Option<Rc<Image>>) -> ModuleId {
        let key = (space, image.as_ref().map(Rc::as_ptr), name.clone());
        *self.module_ids.entry(key).or_insert_with(|| {
            self.modules.push(Module { name, space, image });
            self.modules.len() - 1
        })
    }

    fn line(
        &mut self,
        module: ModuleId,
        name: String,
        kind: FunctionKind,
        at: &SourceFrame,
    ) -> Line {
        let file = at.file.as_ref().map(|file| match self.files.get(file) {
            Some(known) => known.clone(),
            None => self.files.entry(file.clone()).or_insert(file.as_str().into()).clone(),
        });
        let function = *self.function_ids.entry((module, name)).or_insert_with_key(|(_, name)| {
            let (name, space, file) = (name.clone(), self.modules[module].space, file.clone());
            self.functions.push(Function { name, module, space, kind, file });
            self.functions.len() - 1
        });
        Line { function, file, number: at.line }
    }

    fn push(&mut self, location: Location) -> LocationId {
        self.locations.push(location);
        (self.locations.len() - 1) as LocationId
    }

    pub fn marker(&mut self, space: Space, name: &'static str) -> LocationId {
        if let Some(&known) = self.markers.get(&(space, name)) {
            return known;
        }
        let module = self.module(space, String::new(), None);
        let line =
            self.line(module, name.to_owned(), FunctionKind::Marker, &SourceFrame::default());
        let location = self.push(Location { module, address: 0, symbol: None, lines: vec![line] });
        self.markers.insert((space, name), location);
        location
    }

    fn location(
        &mut self,
        module: ModuleId,
        address: u64,
        sampled: u64,
        is_hook: bool,
    ) -> Option<LocationId> {
        if let Some(&known) = self.location_ids.get(&(module, address, is_hook)) {
            return known;
        }
        let image = self.modules[module].image.clone();
        let symbol = image.as_ref().and_then(|image| image.symbols().find(address));
        let mut frames = match &image {
            Some(image) if self.depth != Depth::Symbols => image.frames(address),
            _ => Vec::new(),
        };
        let mut real = frames.pop().unwrap_or_default();
        real.function = symbol.map(|symbol| demangle(&symbol.name)).or(real.function);
        frames.truncate(if self.depth >= Depth::OwnInlined { MAX_INLINED } else { 0 });
        frames.retain(|frame| {
            frame.function.is_some() && (self.depth == Depth::Inlined || !is_rust_library(frame))
        });
        frames.push(real);
        // A software event belongs to the code that called the hook.
        if is_hook && let Some(outermost) = frames.iter().rposition(is_profiler) {
            frames.drain(..=outermost);
        }
        let mut lines = Vec::with_capacity(frames.len());
        for mut frame in frames {
            let (name, kind) = match frame.function.take() {
                Some(name) => (name, FunctionKind::Named),
                None => (unnamed(&self.modules[module], sampled), FunctionKind::Unnamed),
            };
            lines.push(self.line(module, name, kind, &frame));
        }
        let symbol = symbol.map(|symbol| symbol.range.clone());
        let location =
            (!lines.is_empty()).then(|| self.push(Location { module, address, symbol, lines }));
        self.location_ids.insert((module, address, is_hook), location);
        location
    }
}

/// A stripped program's addresses would shred a graph, so they go under the program's name.
fn unnamed(module: &Module, address: u64) -> String {
    if module.space == Space::Kernel && module.image.is_some()
        || [UNKNOWN_KERNEL, UNKNOWN_USER].contains(&module.name.as_str())
    {
        format!("{address:#x}")
    } else {
        format!("[{}]", module.name.trim_matches(['[', ']']))
    }
}

/// Iterators, atomics and pointer methods would otherwise top every Rust profile, each charged with
/// the time of all the loops that use it.
fn is_rust_library(frame: &SourceFrame) -> bool {
    frame.file.as_deref().is_some_and(|file| {
        file.starts_with("/rustc/") || file.contains("/rustlib/src/rust/library/")
    })
}

fn is_profiler(frame: &SourceFrame) -> bool {
    let name = frame.function.as_deref().unwrap_or_default().trim_start_matches('<');
    // With line tables only, an inlined function has no path, so its file has to tell.
    let in_library = |file: &str| {
        let (package, _) = file.rsplit_once("/src/")?;
        let version = base_name(package).strip_prefix("kernel-prof")?;
        Some(version.trim_start_matches('-').chars().next().is_none_or(|it| it.is_ascii_digit()))
    };
    name.starts_with("kernel_prof::")
        || name.starts_with("kernel_prof_")
        || !name.contains("::") && frame.file.as_deref().and_then(in_library) == Some(true)
}
