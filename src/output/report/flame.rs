//! A flame graph, of nested boxes. It reads without its script, which only zooms.

use std::collections::BTreeMap;

use super::html;
use crate::output::breakdown::time_heading;
use crate::output::number;
use crate::results::{FrameKind, Stacks, TitledStacks};

/// A box with less than this share of the samples is left out. It would be under a pixel wide, however far one zooms.
const LEAST_SHARE: f64 = 0.0002;

const KEY: &str = "<p class=\"key note\"><span class=of-program>program</span> <span class=of-function>function</span> \
                   <span class=of-hop>hop</span> <span class=of-helper>helper</span> <span class=of-kernel>kernel</span> \
                   A box is as wide as its time, and each program stands on the one that hopped to it. Click a box to zoom \
                   in, and the lowest to zoom out.</p>\n";

#[derive(Default)]
struct Node {
    samples: u64,
    callees: BTreeMap<(FrameKind, String), Node>,
}

fn class(kind: FrameKind) -> &'static str {
    match kind {
        FrameKind::Program => "of-program",
        FrameKind::Function | FrameKind::Inlined => "of-function",
        FrameKind::Hop => "of-hop",
        FrameKind::Helper => "of-helper",
        FrameKind::Gap | FrameKind::Kernel => "of-kernel",
    }
}

fn time(value: f64, stacks: &Stacks) -> String {
    format!("{} {}", number::value(value, &stacks.unit), time_heading(&stacks.unit))
}

impl Node {
    fn html(&self, (kind, name): &(FrameKind, String), caller: &Node, all: f64, stacks: &Stacks) -> String {
        let share = self.samples as f64 / all;
        if self.samples == 0 || share < LEAST_SHARE {
            return String::new();
        }
        let (name, class) = (html::escape(name), class(*kind));
        let time = html::escape(&time(share * stacks.total.value, stacks));
        let width = 100.0 * self.samples as f64 / caller.samples as f64;
        let callees: String = self.callees.iter().map(|(key, callee)| callee.html(key, self, all, stacks)).collect();
        format!(
            "<div style=\"width:{width:.3}%\"><button class={class} title=\"{name}: {:.1}%, {time}, {} samples\">{name}</button>\
             <div class=callees>{callees}</div></div>",
            100.0 * share,
            self.samples
        )
    }
}

/// `longest` is the time that fills the page's width.
fn graph(titles: &[&str], stacks: &Stacks, longest: f64) -> String {
    let mut root = Node::default();
    for (frames, count) in stacks.summed() {
        root.samples += count;
        let mut node = &mut root;
        for frame in frames {
            node = node.callees.entry((frame.kind, frame.label())).or_default();
            node.samples += count;
        }
    }
    let whole = format!("the whole chain, {}", time(stacks.total.value, stacks));
    let graph = root.html(&(FrameKind::Gap, whole), &root, root.samples as f64, stacks);
    let width = if stacks.total.value > 0.0 { 100.0 * stacks.total.value / longest } else { 100.0 };
    format!(
        "{}<div class=flame style=\"width:{width:.1}%\">{graph}</div><p class=note aria-live=polite></p>\n",
        html::subheading(&titles.join(", "))
    )
}

/// A graph for each build, on one scale.
pub fn html(builds: &[TitledStacks]) -> String {
    let longest = builds.iter().map(|(_, stacks)| stacks.total.value).fold(0.0, f64::max);
    let graphs: String = builds.iter().map(|(titles, stacks)| graph(titles, stacks, longest)).collect();
    if graphs.is_empty() { graphs } else { graphs + KEY }
}
