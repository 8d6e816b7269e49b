//! What the tests share.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::Value;

pub const TAILCOST: &str = env!("CARGO_BIN_EXE_tailcost");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// Makes a benchmark as short as it can be, with no wait for a quiet core.
pub const QUICK: &str = "--max-time 0.01";
/// A threshold under which `profile --vs` fails nothing, however noisy the machine is.
pub const BEYOND_ANY_NOISE: &str = "1000000ns";
/// The form of a site whose index is a constant, on this machine.
pub const CONSTANT_FORM: &str = if cfg!(target_arch = "x86_64") { "direct" } else { "indirect" };
/// The subcommands that `--help` lists.
pub const COMMANDS: &[&str] = &[
    "chain",
    "explain",
    "spread",
    "syscall",
    "net",
    "matrix",
    "fleet",
    "bisect",
    "compare",
    "report",
    "export",
    "import",
    "inspect",
    "profile",
    "tune",
    "top",
    "doctor",
    "example",
    "completions",
    "man",
];

/// Starts a command with no input, and with a pipe for each of its outputs.
pub fn spawn(command: &mut Command) -> Child {
    match command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
        Ok(child) => child,
        Err(error) => panic!(
            "cannot start {:?}: {error}; `scripts/setup test` installs what the tests need",
            command.get_program()
        ),
    }
}

#[derive(Clone, Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Run {
        Run::finished(spawn(command))
    }

    pub fn finished(child: Child) -> Run {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { status: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(&self, status: i32) -> &Run {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self
    }

    /// Checks that stdout or stderr holds `text`. Line breaks and runs of spaces do not count.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Run {
        let flat = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            flat(&format!("{} {}", self.stdout, self.stderr)).contains(&flat(text)),
            "no {text:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn refuses(&self, cause: &str) {
        self.exits(2).says(cause);
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON:\n{}{}", self.stdout, self.stderr))
    }
}

/// A folder to run commands in.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Sandbox {
        Sandbox(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Sandbox {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// `line` is split as a shell would split it, and the word `tailcost` stands for the binary under test.
    pub fn command(&self, line: &str) -> Command {
        let mut words = shlex::split(line).unwrap();
        for word in &mut words {
            if word == "tailcost" {
                *word = TAILCOST.to_owned();
            }
        }
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.0.path()).env("TMPDIR", self.0.path());
        // Under sudo, a command after `--` would run as the caller, who cannot write in this folder.
        command.env_remove("SUDO_UID").env_remove("SUDO_GID");
        command
    }

    pub fn run(&self, line: &str) -> Run {
        let run = Run::of(&mut self.command(line));
        crate::flags::assert_named_flags_exist(line, &run.stderr);
        run
    }

    pub fn start(&self, line: &str) -> Child {
        spawn(&mut self.command(line))
    }

    /// The JSON of a command that must succeed.
    #[track_caller]
    pub fn result(&self, arguments: &str) -> Value {
        self.run(&format!("tailcost {arguments} --json")).exits(0).json()
    }

    /// Compiles `tests/bpf/NAME.c`, or an example, to `output`.
    pub fn compile_as(&self, name: &str, flags: &str, output: &str) -> &Sandbox {
        let folder = if ["pipeline", "root", "balancer", "agent"].contains(&name) { "examples" } else { "tests/bpf" };
        let source = format!("{folder}/{name}.c");
        let include = format!("-I/usr/include/{}-linux-gnu", std::env::consts::ARCH);
        self.run(&format!("clang -O2 -g -target bpf {include} {flags} -c '{ROOT}/{source}' -o {output}")).exits(0);
        self
    }

    pub fn with_objects(names: &[&str]) -> Sandbox {
        let sandbox = Sandbox::new();
        for name in names {
            sandbox.compile_as(name, "", &format!("{name}.o"));
        }
        sandbox
    }
}

/// Fails a test whose need is missing. `what` names the need and its remedy.
///
/// A test with a need is also marked `#[ignore = "needs ..."]`, so that `make check` lists it as not run.
#[track_caller]
pub fn need(met: bool, what: &str) {
    assert!(met, "this test needs {what}");
}

#[track_caller]
pub fn need_root() {
    need(nix::unistd::geteuid().is_root(), "root; run it with `make test ARGS=NAME`");
}

pub fn is_installed(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
}

#[track_caller]
pub fn need_program(program: &str) {
    need(is_installed(program), &format!("{program}; `scripts/setup test` installs it"));
}

#[track_caller]
pub fn need_guests() {
    static LISTED: OnceLock<Run> = OnceLock::new();
    need(cfg!(target_arch = "x86_64"), "an x86-64 machine, since the guests run the binary under test");
    need_program("qemu-system-x86_64");
    let listed = LISTED.get_or_init(|| Sandbox::new().run("tailcost matrix --list"));
    need(listed.status == 0, &format!("Debian's kernels; TAILCOST_MIRROR names another mirror.\n{}", listed.stderr));
}

#[track_caller]
pub fn need_arm64_guests() {
    let build = Path::new(TAILCOST).with_file_name("tailcost-arm64");
    need(build.exists(), "the arm64 build; `scripts/dist arm64 --quick` makes it");
    need_program("qemu-system-aarch64");
    need_guests();
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "still waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn signal(child: &Child, signal: nix::sys::signal::Signal) {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(child.id() as i32), signal).unwrap();
}

/// The ids of the programs that a process holds open.
pub fn programs_of(child: &Child) -> Vec<u32> {
    let mut ids = Vec::new();
    for entry in std::fs::read_dir(format!("/proc/{}/fdinfo", child.id())).unwrap().flatten() {
        // The process may have closed the file since it was listed.
        let info = std::fs::read_to_string(entry.path()).unwrap_or_default();
        for line in info.lines() {
            if let Some(id) = line.strip_prefix("prog_id:") {
                ids.push(id.trim().parse().unwrap());
            }
        }
    }
    ids
}

/// The process ids of a process's children.
pub fn children_of(child: &Child) -> Vec<String> {
    let parent_line = format!("PPid:\t{}\n", child.id());
    let mut children = Vec::new();
    for entry in std::fs::read_dir("/proc").unwrap() {
        let pid = entry.unwrap().file_name().into_string().unwrap();
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        if status.contains(&parent_line) {
            children.push(pid);
        }
    }
    children
}

/// Kills a command outright, and waits until its programs and its child processes are gone.
pub fn leaves_nothing(mut child: Child) {
    let programs = programs_of(&child);
    let children = children_of(&child);
    assert!(programs.len() + children.len() > 0);
    child.kill().unwrap();
    child.wait().unwrap();
    eventually("its programs are gone", || programs.iter().all(|id| libbpf_rs::Program::fd_from_id(*id).is_err()));
    // A zombie holds nothing, and a container's init may never reap it.
    eventually("its children are gone", || {
        children.iter().all(|pid| std::fs::read_link(Path::new("/proc").join(pid).join("exe")).is_err())
    });
}

/// The items of an array. Anything else fails the test, since a check of each item would pass on nothing.
#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    match value.as_array() {
        Some(items) => items,
        None => panic!("not an array: {value}"),
    }
}

/// A result from `tests/fixtures/results/`.
pub fn fixture(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(format!("{ROOT}/tests/fixtures/results/{name}.json")).unwrap()).unwrap()
}

pub fn figures<'a>(result: &'a Value, metric: &str) -> Vec<&'a Value> {
    list(&result["measurements"]).iter().filter(|figure| figure["metric"] == metric).collect()
}

#[track_caller]
pub fn figure<'a>(result: &'a Value, metric: &str, kind: &str) -> &'a Value {
    figures(result, metric)
        .into_iter()
        .find(|figure| figure["params"]["kind"] == kind)
        .unwrap_or_else(|| panic!("no {metric} of {kind} in {result}"))
}

#[track_caller]
pub fn value(result: &Value, metric: &str, kind: &str) -> f64 {
    figure(result, metric, kind)["value"].as_f64().unwrap()
}

/// The percentage of the samples that fell in the programs of this name. One that was replaced has a figure for each id.
pub fn share_of(result: &Value, program: &str) -> f64 {
    let is_of_it = |figure: &&Value| figure["params"]["program"].as_str().unwrap().split(' ').next() == Some(program);
    figures(result, "share").into_iter().filter(is_of_it).map(|figure| figure["value"].as_f64().unwrap()).sum()
}

pub fn warns(result: &Value, code: &str) -> bool {
    list(&result["warnings"]).iter().any(|warning| warning["code"] == code)
}

/// A capture with a UDP packet from each of these ports.
pub fn udp_capture(source_ports: &[u16]) -> Vec<u8> {
    const ETHERNET_LINK: u32 = 1;
    // The file's header has the magic number, version 2.4, two unused words, the snapshot length and the link type.
    let mut bytes = [0xa1b2_c3d4, 0x0004_0002, 0, 0, 65_535, ETHERNET_LINK].map(u32::to_le_bytes).concat();
    for port in source_ports {
        let mut frame = Vec::new();
        etherparse::PacketBuilder::ethernet2([2, 0, 0, 0, 0, 1], [2, 0, 0, 0, 0, 2])
            .ipv4([10, 0, 0, 1], [10, 0, 0, 2], 64)
            .udp(*port, 7)
            .write(&mut frame, &[0; 22])
            .unwrap();
        // A packet's header has its time in two words, its captured length and its real length.
        bytes.extend([0, 0, frame.len() as u32, frame.len() as u32].map(u32::to_le_bytes).concat());
        bytes.extend(frame);
    }
    bytes
}
