//! All that is worked out about a set of programs: their sites, and their graph.

use super::graph::Graph;
use super::sites::{self, Site};
use crate::model::Arch;
use crate::object::flow::Flow;
use crate::object::{FunctionIndex, Object, Source};

pub struct Analysis {
    pub object: Object,
    pub arch: Arch,
    pub flow: Flow,
    pub sites: Vec<Site>,
    pub graph: Graph,
    pub longest_path: Vec<FunctionIndex>,
}

impl Analysis {
    pub fn of(object: Object, arch: Arch) -> Analysis {
        let flow = Flow::of(&object);
        let graph = Graph::of(&object, &flow);
        Analysis {
            sites: sites::predict(&object, &flow, arch),
            longest_path: graph.longest_path(&object),
            graph,
            flow,
            object,
            arch,
        }
    }

    /// The deepest use of a function's stack.
    pub fn stack_bytes(&self, function: FunctionIndex) -> u32 {
        self.flow.stack_bytes.get(&function).copied().unwrap_or(0)
    }

    pub fn source(&self, site: &Site) -> Option<Source> {
        self.object.function(site.at.function).sources.get(&site.at.insn).cloned()
    }
}
