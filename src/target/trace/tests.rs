use std::path::Path;

use anyhow::Result;

use super::draft::{self, Sources};
use super::steps::{Event, FoundMap, Lookup, Outcome, Step, Trace, Traces};
use crate::model::Slot;
use crate::target::settings::apply;
use crate::target::settings::file::SetupFile;
use crate::target::settings::request::{EntrySetting, GlobalSetting, Request};
use crate::target::settings::value::Place;
use crate::target::setup::Setup;

const START: &str = "objects = [\"typed.o\"]\nentry = \"entry\"\n";

/// What `--write-setup` makes of a file that goes on with `text`. Its first scenario runs, if it has any.
fn written(text: &str, flags: &[&str], events: impl Fn(&Setup) -> Vec<Event>) -> Result<String> {
    let path = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/objects/s.toml"));
    let file = SetupFile::parse(format!("{START}{text}"), path)?;
    let mut request = Request::default();
    for flag in flags {
        match flag.split_once(' ').unwrap() {
            ("--set", setting) => request.globals.push(GlobalSetting::of_flag(setting)?),
            ("--map", setting) => request.entries.push(EntrySetting::of_flag(setting)?),
            ("--slot", setting) => request.slots.push(setting.parse()?),
            ("--ctx", setting) => request.context.push(Place::Argument.holds(setting.to_owned())),
            (_, verdict) => request.expected_return = Some(Place::Argument.holds(verdict.to_owned())),
        }
    }
    let scenario = file.scenarios.first().cloned().unwrap_or_default();
    let setup = apply::setup_of(&file.base.clone().with(&scenario).with(&request), None)?;
    let steps = events(&setup).into_iter().map(|event| Step { program: setup.entry, line: None, event }).collect();
    let traces = Traces { runs: vec![(String::new(), Trace { steps })], caveat: None };
    let text = draft::text(&Sources { file: Some(&file), flags: &request, setup: &setup, traces: &traces }, path)?;
    Ok(text.strip_prefix(START).unwrap().to_owned())
}

#[test]
fn flags_go_into_the_file_in_its_own_spelling_and_its_comments_stay() {
    let mode = "--set config.mode=MODE_ON";
    let entry = "[[entries]]\nmap = \"ports\"\nkey = 1\nvalue = 80\n";
    for (before, flags, after) in [
        ("expect_return = 0  # must pass\n", &["--expect-return 2"][..], "expect_return = \"2\"  # must pass\n"),
        ("ctx = { mark = 1 }\n", &["--ctx priority=2"], "ctx = { mark = 1, priority = 2 }\n"),
        (
            "[globals]\nconfig = { is_on = true }  # why\n",
            &[mode],
            "[globals]\nconfig = { is_on = true, mode = \"MODE_ON\" }  # why\n",
        ),
        ("[globals]\nconfig.is_on = true\n", &[mode], "[globals]\nconfig.is_on = true\nconfig.mode = \"MODE_ON\"\n"),
        ("[globals.config]\nmode = 0 # off\n", &[mode], "[globals.config]\nmode = \"MODE_ON\" # off\n"),
        ("[globals]\nconfig = 0\n", &[mode], "[globals]\nconfig = 0\n\"config.mode\" = \"MODE_ON\"\n"),
        ("", &["--set port=0x5000", "--set comm=sh"], "\n[globals]\nport = 80\ncomm = \"sh\"\n"),
        ("", &["--set typed.o:port=be:80"], "\n[globals]\n\"typed.o:port\" = 80\n"),
        (
            "slots = { \"jumps:1\" = \"stage_1\" }\n",
            &["--slot jumps:2=stage_2"],
            "slots = { \"jumps:1\" = \"stage_1\", \"jumps:2\" = \"stage_2\" }\n",
        ),
        (
            "[slots]\n# \"jumps:1\" = \"\"\n",
            &["--set port=0"],
            "\n[globals]\nport = 0\n\n[slots]\n# \"jumps:1\" = \"\"\n",
        ),
        ("entries = []\n", &["--map ports:1=be:80"], "entries = [{ map = \"ports\", key = 1, value = 80 }]\n"),
        ("", &["--map ports:1=be:80"], &format!("\n{entry}")),
        (entry, &["--map ports:1=be:80"], entry),
        (
            "[[scenarios]]\nname = \"a\"\nglobals.port = 1\n[[scenarios]]\nname = \"b\"\n",
            &["--set port=be:2", "--slot jumps:2=stage_2"],
            "[[scenarios]]\nname = \"a\"\nglobals.port = 2\nslots = { \"jumps:2\" = \"stage_2\" }\n[[scenarios]]\nname = \"b\"\n",
        ),
    ] {
        assert_eq!(written(before, flags, |_| Vec::new()).unwrap(), after);
    }
}

#[test]
fn a_file_that_would_not_repeat_the_run_is_not_written() {
    let text = "[slots]\n\"jumps:1\" = \"stage_1\"\n\"jumps:*\" = \"stage_*\"\n";
    let error = written(text, &["--slot jumps:1=on_open"], |_| Vec::new()).unwrap_err();
    assert!(format!("{error:#}").contains("would override"));
}

#[test]
fn each_suggestion_is_made_once_and_in_a_form_that_the_file_can_take() {
    let events = |setup: &Setup| {
        let map = |name| setup.object().map_named(name).unwrap();
        let lookup = |index: u32, outcome| {
            let map = FoundMap { map: map("ports"), outer_key: None };
            Event::Lookup(Lookup { map, key: Some(index.to_ne_bytes().to_vec()), outcome })
        };
        let hop = Event::TailCall { array: Some(map("jumps")), slot: Slot(3), to: None };
        vec![hop, lookup(20, Outcome::Missed), lookup(2, Outcome::Zeros)]
    };
    let text = written("", &[], events).unwrap();
    assert!(text.contains("[max_entries]\n# ports = 21 ") && !text.contains("key = 20"), "{text}");
    assert!(text.contains("# \"jumps:3\" = ") && text.contains("# [[entries]]\n# map = \"ports\"\n# key = 2\n"));
    assert_eq!(written(&text, &[], events).unwrap(), text);

    let in_braces = written("slots = {}\nentries = []\n", &[], events).unwrap();
    assert!(!in_braces.contains("[slots]") && in_braces.contains("# { map = \"ports\", key = 2, value = 0 },"));
    assert_eq!(written(&in_braces, &[], events).unwrap(), in_braces);
}

#[test]
fn a_slot_beyond_its_array_asks_for_a_larger_one() {
    let events = |setup: &Setup| {
        vec![Event::TailCall { array: setup.object().map_named("jumps").ok(), slot: Slot(8), to: None }]
    };
    let text = written("", &[], events).unwrap();
    assert!(text.contains("[max_entries]\n# jumps = 9 ") && !text.contains("jumps:8"), "{text}");
    assert!(written("[max_entries]\njumps = 9\n", &[], events).unwrap().contains("# \"jumps:8\" = "));
}
