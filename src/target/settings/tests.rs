use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use proptest::prelude::*;

use super::decode::{decode, template};
use super::encode::encode;
use super::enumerators::Enumerators;
use super::file::SetupFile;
use super::request::{EntrySetting, GlobalSetting, Request};
use super::{apply, dump};
use crate::bpf::map::MapShape;
use crate::model::Param;
use crate::object::layout::{Contents, Integer, Layout, Member};
use crate::target::fill::Entries;
use crate::target::setup::Setup;
use crate::util::testing::seeded_cases;

fn file(text: &str) -> Result<SetupFile> {
    let folder = PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/objects"));
    SetupFile::parse(format!("objects = [\"typed.o\"]\nentry = \"entry\"\n{text}"), &folder.join("s.toml"))
}

fn setup_with(text: &str, flags: &Request) -> Result<Setup> {
    apply::setup_of(&file(text)?.base.with(flags), None)
}

fn setup(text: &str) -> Setup {
    setup_with(text, &Request::default()).unwrap()
}

fn entries(setup: &Setup) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut all = Vec::new();
    for fill in setup.fills() {
        let Entries::Rows(rows) = &fill.entries else { panic!("a map of maps") };
        all.extend((0..rows.count()).map(|row| (rows.key(row).to_vec(), rows.value(row, 0).to_vec())));
    }
    all
}

fn flags(globals: &[&str], entries: &[&str]) -> Request {
    Request {
        globals: globals.iter().map(|setting| GlobalSetting::of_flag(setting).unwrap()).collect(),
        entries: entries.iter().map(|setting| EntrySetting::of_flag(setting).unwrap()).collect(),
        ..Request::default()
    }
}

#[test]
fn fields_go_where_btf_says_and_in_their_own_byte_order() {
    let setup = setup(
        r#"[[entries]]
        map = "table"
        key = { addr = "10.0.0.1", port = 80, plain_port = "be:443", low = 5, high = 1, mac = "02:00:00:00:00:ff" }
        value = { name = "eth0", offsets = [-1, 0x102], mode = "MODE_ON", is_on = true }"#,
    );
    let key = [&[10, 0, 0, 1][..], &[0; 12], &[0, 80, 1, 187, 13, 2, 0, 0, 0, 0, 255, 0]].concat();
    let value = [&b"eth0\0\0\0\0"[..], &[255, 255, 2, 1, 5, 0, 0, 0, 1, 0, 0, 0]].concat();
    assert_eq!(entries(&setup), [(key, value)]);
}

#[test]
fn a_bare_number_takes_network_order_in_a_file_and_not_in_a_flag() {
    let port = |text: &str, set: &[&str]| setup_with(text, &flags(set, &[])).unwrap().globals.pop().unwrap().value;
    assert_eq!(port("[globals]\nport = 80", &[]), [0, 80]);
    assert_eq!(port("[globals]\nport = \"be:80\"", &[]), [0, 80]);
    assert_eq!(port("[globals]\nport = 1", &["port=80"]), 80u16.to_ne_bytes());
    assert_eq!(port("", &["port=be:80"]), [0, 80]);
    assert_eq!(port("", &["comm=bash"])[..5], *b"bash\0");
    assert!(setup_with("", &flags(&["comm=7"], &[])).is_err());
}

#[test]
fn a_global_keeps_the_fields_that_are_not_given() {
    let setup = setup_with("[globals]\nconfig = { mode = \"MODE_ON\" }", &flags(&["config.is_on=true"], &[])).unwrap();
    let expected = [&b"first\0\0\0"[..], &[1, 0, 2, 0, 5, 0, 0, 0, 1, 0, 0, 0]].concat();
    assert_eq!(setup.globals.last().unwrap().value, expected);
}

#[test]
fn ranges_include_both_ends_and_take_their_values_in_turn() {
    let of_array = entries(&setup("[[entries]]\nmap = \"ports\"\nkeys = \"13..15\"\nvalues = [1, 2]"));
    let expected = [(13u32, 1), (14, 2), (15, 1)].map(|(key, port)| (key.to_ne_bytes().to_vec(), vec![0, port]));
    assert_eq!(of_array, expected);

    let text = "[[entries]]\nmap = \"table\"\nkeys = { addr = \"10.0.0.255..10.0.1.0\", port = \"1..2\" }\nvalue = {}";
    let keys: Vec<_> = entries(&setup(text)).into_iter().map(|(key, _)| (key[2], key[3], key[17])).collect();
    assert_eq!(keys, [(0, 255, 1), (0, 255, 2), (1, 0, 1), (1, 0, 2)]);
}

#[test]
fn a_map_without_btf_takes_numbers_and_hex_and_grows_to_hold_them() {
    let setup = setup("[[entries]]\nmap = \"untyped\"\nkeys = \"1..5000\"\nvalue = \"hex:0102030405060708090a0b0c\"");
    assert_eq!(entries(&setup)[4999], (5000u64.to_ne_bytes().to_vec(), (1..=12).collect()));
    assert_eq!(setup.shape(setup.object().map_named("untyped").unwrap()).max_entries, 5000);
}

#[test]
fn slots_are_filled_by_number_by_enumerator_and_by_pattern() {
    let setup = setup(
        "[slots]\n\"jumps:*\" = \"stage_*\"\n\"jumps:HANDLER_*\" = \"on_*\"\n\"jumps:MODE_ON\" = \"typed.o:stage_1\"",
    );
    let jumps = setup.map(setup.object().map_named("jumps").unwrap());
    let slots: Vec<_> = jumps.slots.iter().map(|(slot, content)| (slot.0, setup.name(content.program))).collect();
    assert_eq!(slots, [(1, "stage_1"), (2, "stage_2"), (5, "stage_1"), (6, "on_open"), (7, "on_close")]);
}

#[test]
fn a_setting_has_one_digest_in_a_file_and_in_a_flag_and_it_is_that_of_the_first_release() {
    let digest = |setup: Setup| setup.params([]).get(Param::Setup).unwrap();
    let of_flags = digest(setup_with("", &flags(&["port=be:80"], &["ports:0=be:9"])).unwrap());
    assert_eq!(of_flags, digest(setup("[globals]\nport = 80\n[[entries]]\nmap = \"ports\"\nkey = 0\nvalue = 9")));
    assert_eq!(of_flags, crate::util::digest::short_digest(["port=[0, 80]", "ports:[0, 0, 0, 0]=[0, 9]"]));
}

#[test]
fn an_error_gives_the_file_the_line_and_the_nearest_name() {
    let table = "[[entries]]\nmap = \"table\"\n";
    for (text, line, cause) in [
        ("pakket = \"a\"".to_owned(), 3, "did you mean packet?"),
        ("state = \"warm\"".to_owned(), 3, "steady"),
        ("[slots]\npacket = \"a\"".to_owned(), 4, "before the first table"),
        ("[slots]\n\"jump:1\" = \"stage_1\"".to_owned(), 4, "did you mean jumps?"),
        ("[slots]\n\n\"jumps:1\" = \"stage1\"".to_owned(), 5, "did you mean stage_1?"),
        ("[slots]\n\"jumps:9\" = \"stage_1\"".to_owned(), 4, "only 8 slots"),
        ("[slots]\n\"jumps:*\" = \"on_*\"".to_owned(), 4, "none of the indexes"),
        ("[globals]\nconfg = 1".to_owned(), 4, "did you mean config?"),
        ("[globals.config]\nis_on = true\nmode = \"MODE_ONN\"".to_owned(), 5, "did you mean MODE_ON?"),
        ("[globals]\nport = 65536".to_owned(), 4, "does not fit in 2 bytes"),
        ("[globals]\nport = 1.5".to_owned(), 4, "whole number"),
        ("[globals]\ncomm = \"seventeen letters\"".to_owned(), 4, "room for 16"),
        (format!("{table}key = {{ prt = 1 }}\nvalue = 0"), 5, "did you mean port?"),
        (format!("{table}key = {{ low = 8 }}\nvalue = 0"), 5, "does not fit in 3 bits"),
        (format!("{table}key = {{ addr = 1, addr6 = \"::1\" }}\nvalue = 0"), 5, "one union"),
        (format!("{table}key = {{ addr = \"10.0.0.300\" }}\nvalue = 0"), 5, "is not a number"),
        (format!("{table}key = {{ port = \"1..2\" }}\nvalue = 0"), 5, "only `keys`"),
        (format!("{table}keys = {{ port = \"0..1024\" }}\nvalue = 0"), 5, "1025 keys, and table holds 1024"),
        (format!("{table}key = 0\nvalue = 1"), 6, "give its fields by name"),
        (format!("{table}key = 0\nvalu = 0"), 6, "did you mean value?"),
        (format!("{table}key = 0"), 3, "with `value`"),
        ("[[entries]]\nmap = \"ports\"\nkey = 16\nvalue = 0".to_owned(), 4, "no index 16"),
        ("[[entries]]\nmap = \"untyped\"\nkey = { a = 1 }\nvalue = 0".to_owned(), 5, "no BTF"),
        ("[[entries]]\nmap = \"untyped\"\nkeys = \"0..0xffffffffffffffff\"\nvalue = 0".to_owned(), 5, "limit of 1 GB"),
        ("[[scenarios]]\nname = \"a\"\n[[scenarios]]\nname = \"a\"".to_owned(), 6, "two scenarios"),
        ("entry = \"again\"".to_owned(), 3, "not TOML"),
    ] {
        let Err(error) = setup_with(&text, &Request::default()) else { panic!("{text} was taken") };
        let message = format!("{error:#}");
        assert!(message.contains(&format!("s.toml:{line}: ")) && message.contains(cause), "{text}\n{message}");
    }
}

#[test]
fn paths_are_moved_and_nothing_else_is() {
    let text = "packet = 'a.pcap' # a.pcap\n[[entries]]\nmap = \"a.pcap\"\nfrom = \"b.json\"\n";
    let file = SetupFile::parse(text.to_owned(), Path::new("folder/s.toml")).unwrap();
    let moved =
        file.text_with_paths(|path| Ok(path.ends_with("a.pcap").then(|| format!("\"{}", path.display())))).unwrap();
    assert_eq!(moved, text.replace("'a.pcap'", r#""\"folder/a.pcap""#));
}

#[test]
fn a_dump_is_read_by_its_bytes_and_never_by_its_formatted_values() {
    let shape =
        MapShape { map_type: libbpf_sys::BPF_MAP_TYPE_PERCPU_HASH, key_size: 2, value_size: 1, ..MapShape::default() };
    let per_cpu = r#"[{"key":["0x01","0xff"],"values":[{"cpu":0,"value":["0x07"]},{"cpu":1,"value":["0x08"]}],"formatted":{"key":3}}]"#;
    let rows = dump::parse(per_cpu, shape).unwrap();
    assert_eq!((rows.key(0), [0, 1, 2].map(|cpu| rows.value(0, cpu)[0])), (&[1, 255][..], [7, 8, 7]));
    for (text, cause) in [
        (r#"[{"key":[1,2],"value":[3]}]"#, "mind the -j"),
        ("key: 01 ff  value: 07\nFound 1 element", "mind the -j"),
        (r#"[{"key":["0x01"],"value":["0x07"]}]"#, "keys have 1 bytes"),
        (&per_cpu[..40], "cut off"),
    ] {
        assert!(dump::parse(text, shape).unwrap_err().to_string().contains(cause), "{text}");
    }
}

fn layouts() -> impl Strategy<Value = Arc<Layout>> {
    use Integer::{Bool, Char, NetworkOrder, Signed, Unsigned};
    let integer = (
        prop::sample::select(vec![1, 2, 4, 8]),
        prop::sample::select(vec![Unsigned, Signed, NetworkOrder, Bool, Char]),
    );
    let leaf = prop_oneof![
        integer.prop_map(|(bytes, kind)| Layout { bytes, contents: Contents::Integer(kind) }),
        Just(Layout { bytes: 4, contents: Contents::Enum(vec![("ONE".to_owned(), 1), ("LAST".to_owned(), -1)]) }),
        (1..20usize).prop_map(Layout::unknown),
    ];
    leaf.prop_map(Arc::new).prop_recursive(3, 16, 4, |inner| {
        let array = (inner.clone(), prop::sample::select(vec![1, 2, 4, 6, 16]))
            .prop_map(|(element, count)| Layout { bytes: count * element.bytes, contents: Contents::Array(element) });
        let members = prop::collection::vec((inner, 0..3usize, any::<bool>()), 1..5).prop_map(|parts| {
            let mut members: Vec<Member> = Vec::new();
            for ((layout, step, is_bitfield), name) in parts.into_iter().zip(["addr", "port", "flags", "name"]) {
                // A step of 0 makes a union, and one of 2 leaves padding.
                let start = members
                    .last()
                    .map_or(0, |last| if step == 0 { 0 } else { last.bits.end.next_multiple_of(8) + 8 * (step - 1) });
                let is_bitfield = is_bitfield && layout.contents == Contents::Integer(Unsigned);
                let bits = if is_bitfield { start + 1..start + 6 } else { start..start + 8 * layout.bytes };
                members.push(Member { name: name.to_owned(), bits, layout });
            }
            let bytes = members.iter().map(|member| member.bits.end.div_ceil(8)).max().unwrap();
            Layout { bytes, contents: Contents::Members(members) }
        });
        prop_oneof![array, members].prop_map(Arc::new)
    })
}

fn read_back(text: &str, layout: &Layout) -> Vec<u8> {
    let file = SetupFile::parse(format!("[globals]\nx = {text}"), Path::new("s.toml")).unwrap();
    encode(&file.base.globals[0].value, layout, "x", &[], &Enumerators::of(&[]))
        .unwrap_or_else(|error| panic!("{text}: {error}"))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..seeded_cases() })]

    #[test]
    fn what_a_trace_shows_can_be_pasted_into_a_file(
        (layout, bytes) in layouts().prop_flat_map(|layout| {
            let byte = prop_oneof![Just(0), Just(1), b'0'..=b'z', any::<u8>()];
            (Just(layout.clone()), prop::collection::vec(byte, layout.bytes))
        })
    ) {
        prop_assert_eq!(read_back(&decode(&bytes, &layout, ""), &layout), bytes);
        prop_assert_eq!(read_back(&template(&layout, ""), &layout), vec![0; layout.bytes]);
    }
}
