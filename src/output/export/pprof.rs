//! Stacks as a gzipped `perftools.profiles.Profile`. The fields' numbers are those of pprof's `profile.proto`.

use std::collections::BTreeMap;

use prost::Message;

use crate::results::{Frame, FrameKind, TitledStacks};
use crate::util::files;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// From the innermost out.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint32, tag = "2")]
    number: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

/// Each string, function and location is written once, and then goes by its number.
#[derive(Default)]
struct Builder {
    profile: Profile,
    strings: BTreeMap<String, u64>,
    functions: BTreeMap<(u64, u64), u64>,
    locations: BTreeMap<(u64, u32), u64>,
}

impl Builder {
    fn string(&mut self, text: &str) -> u64 {
        *self.strings.entry(text.to_owned()).or_insert_with(|| {
            self.profile.strings.push(text.to_owned());
            self.profile.strings.len() as u64 - 1
        })
    }

    fn location(&mut self, frame: &Frame) -> u64 {
        let (name, file) = (self.string(&frame.label()), self.string(frame.file.as_deref().unwrap_or_default()));
        let function = *self.functions.entry((name, file)).or_insert_with(|| {
            let id = self.profile.functions.len() as u64 + 1;
            self.profile.functions.push(Function { id, name, file });
            id
        });
        let number = frame.line.unwrap_or(0);
        *self.locations.entry((function, number)).or_insert_with(|| {
            let id = self.profile.locations.len() as u64 + 1;
            self.profile.locations.push(Location { id, lines: vec![Line { function, number }] });
            id
        })
    }
}

pub fn bytes(all: &[TitledStacks]) -> Vec<u8> {
    let mut builder = Builder::default();
    // The format wants the empty string first.
    builder.string("");
    let value_type = ValueType { name: builder.string("samples"), unit: builder.string("count") };
    builder.profile.sample_types.push(value_type);
    for (titles, stacks) in all {
        let roots: Vec<Frame> = titles.iter().map(|title| Frame::new(FrameKind::Gap, *title)).collect();
        for (frames, count) in stacks.summed() {
            let locations = roots.iter().chain(frames).rev().map(|frame| builder.location(frame)).collect();
            builder.profile.samples.push(Sample { locations, values: vec![count] });
        }
    }
    files::gzipped(&builder.profile.encode_to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Stacks;
    use crate::util::compression::decompress;

    /// `bench/lines.py` gives such a file to pprof itself.
    #[test]
    fn a_sample_has_its_frames_from_the_innermost_out_each_with_its_line() {
        let inner = Frame { file: Some("a.c".to_owned()), line: Some(7), ..Frame::new(FrameKind::Inlined, "parse") };
        let stacks =
            Stacks::new("cpu-clock", 99, [(vec![Frame::new(FrameKind::Program, "entry"), inner], vec![2, 3])].into());
        let profile = Profile::decode(&decompress(bytes(&[(vec!["run"], &stacks)])).unwrap()[..]).unwrap();
        let place = |location: &u64| {
            let line = &profile.locations[*location as usize - 1].lines[0];
            let function = &profile.functions[line.function as usize - 1];
            format!(
                "{} {}:{}",
                profile.strings[function.name as usize], profile.strings[function.file as usize], line.number
            )
        };
        assert_eq!(
            profile.samples[0].locations.iter().map(place).collect::<Vec<_>>(),
            ["parse a.c:7", "entry :0", "run :0"]
        );
        assert_eq!(profile.samples[0].values, [5]);
    }
}
