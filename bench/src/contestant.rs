//! Who takes part: builds of hunkgc, and its peers.

use std::path::Path;

use crate::Result;
use crate::job::{Job, options_with};
use crate::paths::{self, Flavour};

pub struct Peer {
    pub name: &'static str,
    /// A path, or a name for the loader to look up.
    library: &'static str,
    remedy: &'static str,
    /// A variable that changes how it works, with its value.
    pub setting: Option<(&'static str, &'static str)>,
}

const fn peer(name: &'static str, library: &'static str, remedy: &'static str) -> Peer {
    Peer { name, library, remedy, setting: None }
}

pub const JEMALLOC: Peer = peer("jemalloc", "libjemalloc.so.2", "install libjemalloc2");

/// The first of these to take part is the baseline, unless a suite prefers another. glibc is preloaded like the rest,
/// to displace an allocator that a program links itself.
pub const PEERS: &[Peer] = &[
    peer("mimalloc", "build/bench/peers/libmimalloc.so", "run make bench-peers"),
    peer("glibc", "libc.so.6", "use a system with glibc"),
    peer("snmalloc", "build/bench/peers/libsnmallocshim.so", "run make bench-peers"),
    JEMALLOC,
    Peer { name: "jemalloc-bg", setting: Some(("MALLOC_CONF", "background_thread:true")), ..JEMALLOC },
    peer("tcmalloc", "libtcmalloc_minimal.so.4", "install libtcmalloc-minimal4"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A build of hunkgc: targets are judged for it.
    Subject,
    /// A subject again, with `background=1`.
    Background,
    Peer,
    /// The baseline again: its distance from 1.00 shows the noise.
    Control,
}

#[derive(Clone)]
pub struct Contestant {
    pub name: String,
    pub role: Role,
    preload: Option<String>,
    /// A variable that changes how its allocator works, with its value.
    pub setting: Option<(&'static str, String)>,
}

impl Contestant {
    pub fn subject(name: String, library: &str) -> Result<Self> {
        let path = std::fs::canonicalize(library).map_err(|error| format!("{library}: {error}"))?;
        Self::preloading(Flavour::Plain, name, Role::Subject, &path.to_string_lossy())
    }

    pub fn peer(peer: &Peer) -> Result<Self> {
        let setting = peer.setting.map(|(variable, value)| (variable, value.into()));
        Self::preloading(Flavour::Plain, peer.name.into(), Role::Peer, peer.library)
            .map(|contestant| Self { setting, ..contestant })
            .map_err(|error| format!("{} is missing ({error}): {}", peer.name, peer.remedy).into())
    }

    /// A library that was built for musl.
    pub fn on_musl(name: &str, role: Role, library: &str) -> Result<Self> {
        Self::preloading(Flavour::Musl, name.into(), role, library)
    }

    /// One that its programs link, so that nothing is preloaded.
    pub fn built_in(name: &str, role: Role) -> Self {
        Self { name: name.into(), role, preload: None, setting: None }
    }

    pub fn renamed(&self, name: String) -> Self {
        Self { name, ..self.clone() }
    }

    pub fn control(&self) -> Self {
        Self { role: Role::Control, ..self.renamed("control".into()) }
    }

    fn with_background(&self) -> Self {
        let setting = Some(("HUNKGC_OPTIONS", options_with("background=1")));
        Self { name: format!("{}-bg", self.name), role: Role::Background, setting, ..self.clone() }
    }

    fn preloading(flavour: Flavour, name: String, role: Role, library: &str) -> Result<Self> {
        let contestant = Self { name, role, preload: Some(library.into()), setting: None };
        let probe = contestant.runs(Job::new(paths::program(flavour, "serves_malloc"))).run(None)?;
        let server = probe.output.trim_end();
        if Path::new(server).file_name() != Path::new(library).file_name() {
            return Err(format!("with {library} preloaded, malloc still comes from {server}").into());
        }
        Ok(contestant)
    }

    /// The job, on this contestant's allocator.
    pub fn runs(&self, job: Job) -> Job {
        self.preloads_through("LD_PRELOAD", job)
    }

    /// A job that starts the measured program itself, and preloads into it the library that `variable` names.
    pub fn preloads_through(&self, variable: &str, job: Job) -> Job {
        let job = Job { label: self.name.clone(), ..job };
        let job = self.setting.iter().fold(job, |job, (name, value)| job.env(name, value));
        match &self.preload {
            Some(library) => job.env(variable, library),
            None => job,
        }
    }

    /// A compiled workload that links a collector, with one marker. A preloaded build of hunkgc takes the place of the
    /// linked one, since they share a soname.
    pub fn collects(&self, workload: &str) -> Job {
        let flavour = if self.role == Role::Subject { Flavour::Hunkgc } else { Flavour::Boehm };
        self.runs(Job::new(paths::program(flavour, workload))).markers(1)
    }

    /// A program that links `libgc.so.1`. A subject's is in the folder `hunkgc` beside its library.
    pub fn serves_libgc(&self, job: Job) -> Result<Job> {
        let job = Job { label: self.name.clone(), ..job };
        let Some(library) = &self.preload else { return Ok(job.env("LD_LIBRARY_PATH", "")) };
        let libgc = Path::new(library).with_file_name("hunkgc/libgc.so.1");
        let folder = libgc.parent().filter(|_| libgc.is_file()).ok_or(format!("{} is missing", libgc.display()))?;
        Ok(job.env("LD_LIBRARY_PATH", &folder.to_string_lossy()))
    }
}

/// The contestants of one table: the subjects, the peers with the baseline first, then the control.
#[derive(Clone)]
pub struct Field(pub Vec<Contestant>);

impl Field {
    /// Has each subject followed by itself with `background=1`.
    pub fn with_background(self) -> Self {
        let both = |contestant: Contestant| {
            let background = (contestant.role == Role::Subject).then(|| contestant.with_background());
            std::iter::once(contestant).chain(background)
        };
        Self(self.0.into_iter().flat_map(both).collect())
    }

    pub fn jobs(&self, job_for: impl Fn(&Contestant) -> Job) -> Vec<Job> {
        self.0.iter().map(job_for).collect()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|contestant| contestant.name.as_str())
    }

    /// The column and name of each contestant in that role.
    pub fn in_role(&self, role: Role) -> impl Iterator<Item = (usize, &str)> {
        self.names().enumerate().filter(move |&(column, _)| self.0[column].role == role)
    }

    pub fn baseline(&self) -> (usize, &str) {
        self.in_role(Role::Peer).next().expect("a field has a peer")
    }

    /// The subjects, if targets that are stated against `peer` can be judged here.
    pub fn subjects_against(&self, peer: &str) -> impl Iterator<Item = (usize, &str)> {
        let comparable = self.baseline().1 == peer;
        self.in_role(Role::Subject).filter(move |_| comparable)
    }
}
