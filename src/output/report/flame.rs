//! A flame graph, of nested boxes. It reads without its script, which only zooms.

use std::collections::BTreeMap;

use super::html;
use crate::output::breakdown::time_heading;
use crate::output::number;
use crate::results::{FrameKind, Stacks};

/// A box with less than this share of the samples is left out. It would be under a pixel wide, however far one zooms.
const LEAST_SHARE: f64 = 0.0002;

pub const STYLE: &str = "
.flame { font-size: 12px; margin: 0.6em 0 }
.flame div { display: flex; flex-direction: column-reverse; min-width: 0 }
.flame .callees { flex-direction: row; align-items: flex-end }
.flame button { all: unset; box-sizing: border-box; width: 100%; height: 20px; line-height: 19px; text-indent: 4px; color: #14181d; cursor: pointer;
  overflow: hidden; white-space: nowrap; text-overflow: ellipsis; box-shadow: inset -1px 1px var(--paper) }
.flame button, .key span { print-color-adjust: exact }
.flame button:hover, .flame button:focus-visible { filter: brightness(0.85) }
.flame .zoomed { width: 100% !important }
.flame .callees:has(> .zoomed) > :not(.zoomed) { display: none }
.key span { color: #14181d; padding: 1px 6px; white-space: nowrap }
.flame .program, .key .program { background: #f2a65a }
.flame .function, .key .function { background: #f7d488 }
.flame .hop, .key .hop { background: #ef8a8a }
.flame .helper, .key .helper { background: #8fc1ee }
.flame .kernel, .key .kernel { background: #cdd5de }
";

pub const SCRIPT: &str = "<script>
for (const graph of document.querySelectorAll('.flame')) graph.onclick = ({ target }) => {
  if (target.tagName != 'BUTTON') return;
  for (const box of graph.querySelectorAll('.zoomed')) box.classList.remove('zoomed');
  for (let box = target.parentNode; box != graph; box = box.parentNode) box.classList.add('zoomed');
  graph.nextElementSibling.textContent = target.title;
};
</script>";

const KEY: &str = "<p class=key><span class=program>program</span> <span class=function>function</span> <span class=hop>hop</span> \
                   <span class=helper>helper</span> <span class=kernel>kernel</span> Each program stands on the one that hopped \
                   to it. Click a box to zoom in, and the lowest to zoom out.</p>";

#[derive(Default)]
struct Node {
    samples: u64,
    callees: BTreeMap<(FrameKind, String), Node>,
}

fn class(kind: FrameKind) -> &'static str {
    match kind {
        FrameKind::Program => "program",
        FrameKind::Function | FrameKind::Inlined => "function",
        FrameKind::Hop => "hop",
        FrameKind::Helper => "helper",
        FrameKind::Gap | FrameKind::Kernel => "kernel",
    }
}

impl Node {
    fn html(&self, (kind, name): &(FrameKind, String), caller: &Node, all: f64, stacks: &Stacks) -> String {
        let share = self.samples as f64 / all;
        if self.samples == 0 || share < LEAST_SHARE {
            return String::new();
        }
        let (name, class) = (html::escape(name), class(*kind));
        let time = html::escape(&format!(
            "{} {}",
            number::value(share * stacks.total.value, &stacks.unit),
            time_heading(&stacks.unit)
        ));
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

pub fn section(titles: &[&str], stacks: &Stacks) -> String {
    let mut root = Node::default();
    for (frames, count) in stacks.summed() {
        root.samples += count;
        let mut node = &mut root;
        for frame in frames {
            node = node.callees.entry((frame.kind, frame.label())).or_default();
            node.samples += count;
        }
    }
    let graph = root.html(&(FrameKind::Gap, "the whole chain".to_owned()), &root, root.samples as f64, stacks);
    let of = if titles.is_empty() { String::new() } else { format!(": {}", html::escape(&titles.join(", "))) };
    format!("\n<h2>Where the time goes{of}</h2>{KEY}<div class=flame>{graph}</div><p aria-live=polite></p>")
}
