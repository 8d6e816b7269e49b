//! The way from a chain's entry to each of its programs. A hop leaves no frame, so a sample's stack cannot show it.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::results::{Frame, FrameKind};

const GAP: &str = "(one of several ways)";

/// Programs go by their names.
pub struct Routes {
    /// The frames before each program's own.
    before: BTreeMap<String, Vec<Frame>>,
    entry: String,
}

impl Routes {
    /// A route has the programs that every way passes through, and a gap wherever ways differ. Loops are left out.
    pub fn new<'a>(entry: &'a str, hops: impl IntoIterator<Item = (&'a str, &'a str)>) -> Routes {
        let mut graph = DiGraph::<&str, ()>::new();
        let root = graph.add_node(entry);
        let mut nodes = BTreeMap::from([(entry, root)]);
        for hop in hops.into_iter().collect::<BTreeSet<_>>() {
            let [from, to] = [hop.0, hop.1].map(|name| *nodes.entry(name).or_insert_with(|| graph.add_node(name)));
            graph.add_edge(from, to, ());
        }
        let dominators = simple_fast(&graph, root);
        let has_one_way_in = |node: NodeIndex| {
            let is_from_outside_loop = |from: &NodeIndex| {
                dominators.dominators(*from).is_some_and(|mut above| above.all(|other| other != node))
            };
            graph.neighbors_directed(node, petgraph::Incoming).filter(is_from_outside_loop).count() == 1
        };
        let is_after_gap: Vec<bool> = graph.node_indices().map(|node| !has_one_way_in(node)).collect();
        let mut before = BTreeMap::new();
        for (name, mut node) in nodes {
            let mut frames = Vec::new();
            while let Some(earlier) = dominators.immediate_dominator(node) {
                frames.extend(is_after_gap[node.index()].then(|| Frame::new(FrameKind::Gap, GAP)));
                frames.push(Frame::new(FrameKind::Program, graph[earlier]));
                node = earlier;
            }
            frames.reverse();
            if node == root {
                before.insert(name.to_owned(), frames);
            }
        }
        Routes { before, entry: entry.to_owned() }
    }

    pub fn before(&self, program: &str) -> Vec<Frame> {
        let unknown = || vec![Frame::new(FrameKind::Program, &self.entry), Frame::new(FrameKind::Gap, GAP)];
        self.before.get(program).cloned().unwrap_or_else(unknown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_claims_only_what_every_way_has() {
        let hops =
            [("in", "v4"), ("in", "v6"), ("v4", "nat"), ("v6", "nat"), ("nat", "out"), ("out", "nat"), ("out", "out")];
        let routes = Routes::new("in", hops);
        let before = |program| routes.before(program).into_iter().map(|frame| frame.name).collect::<Vec<_>>();
        assert!(before("in").is_empty());
        assert_eq!(before("v6"), ["in"]);
        assert_eq!(before("out"), ["in", GAP, "nat"]);
        assert_eq!(before("replaced"), ["in", GAP]);
    }
}
