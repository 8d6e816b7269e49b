//! Which programs can lead to which.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, DfsPostOrder, Walker};

use super::sites::targets;
use crate::object::flow::{Arguments, Flow};
use crate::object::{FunctionIndex, Object};

pub struct Graph {
    /// A node for each function, in their order.
    edges: DiGraph<(), ()>,
    /// The programs that no other leads to: those in no slot first.
    pub roots: Vec<FunctionIndex>,
    /// The sets of programs that can lead to one another.
    pub cycles: Vec<BTreeSet<FunctionIndex>>,
}

fn node(function: FunctionIndex) -> NodeIndex {
    NodeIndex::new(function.0)
}

impl Graph {
    pub fn of(object: &Object, flow: &Flow) -> Graph {
        let mut edges = DiGraph::new();
        object.functions.iter().for_each(|_| _ = edges.add_node(()));
        let mut led_to = BTreeSet::new();
        for (program, sites) in &flow.sites {
            let mut alike: Vec<&Arguments> =
                sites.values().filter(|site| site.reached || !site.maps.is_empty()).collect();
            alike.dedup();
            // Neighbours come out newest first.
            for target in
                alike.into_iter().flat_map(|site| targets(object, site)).collect::<BTreeSet<_>>().into_iter().rev()
            {
                edges.add_edge(node(*program), node(target), ());
                led_to.extend((target != *program).then_some(target));
            }
        }
        let mut graph = Graph { edges, roots: Vec::new(), cycles: Vec::new() };
        let in_slots = slotted(object);
        graph.roots =
            object.programs().filter(|program| !led_to.contains(program) || !in_slots.contains(program)).collect();
        graph.roots.sort_by_key(|program| in_slots.contains(program));
        let circular =
            |members: &Vec<NodeIndex>| members.len() > 1 || graph.edges.contains_edge(members[0], members[0]);
        let components = petgraph::algo::kosaraju_scc(&graph.edges).into_iter().filter(circular);
        graph.cycles =
            components.map(|members| members.iter().map(|member| FunctionIndex(member.index())).collect()).collect();
        graph.cycles.sort();
        graph
    }

    pub fn next(&self, program: FunctionIndex) -> impl Iterator<Item = FunctionIndex> {
        self.edges.neighbors(node(program)).map(|next| FunctionIndex(next.index()))
    }

    /// `entry` and every program that it can lead to.
    pub fn reachable(&self, entry: FunctionIndex) -> BTreeSet<FunctionIndex> {
        Dfs::new(&self.edges, node(entry)).iter(&self.edges).map(|found| FunctionIndex(found.index())).collect()
    }

    /// The longest path, once every cycle is cut where it closes.
    pub fn longest_path(&self, object: &Object) -> Vec<FunctionIndex> {
        // The hops from each finished program, and the next on the way.
        let mut best = BTreeMap::<FunctionIndex, (usize, Option<FunctionIndex>)>::new();
        let mut order = DfsPostOrder::empty(&self.edges);
        for start in self.roots.iter().copied().chain(object.programs()) {
            order.move_to(node(start));
            while let Some(finished) = order.next(&self.edges).map(|finished| FunctionIndex(finished.index())) {
                let onward = self
                    .next(finished)
                    .filter_map(|next| Some((best.get(&next)?.0 + 1, Some(next))))
                    .max_by_key(|(hops, _)| *hops);
                best.insert(finished, onward.unwrap_or((0, None)));
            }
        }
        let start = best.iter().rev().max_by_key(|(_, (hops, _))| *hops).map(|(program, _)| *program);
        std::iter::successors(start, |program| best[program].1).collect()
    }
}

/// The programs that are in some slot.
pub fn slotted(object: &Object) -> BTreeSet<FunctionIndex> {
    object.maps.iter().flat_map(|map| map.slots.values()).map(|(program, _)| *program).collect()
}
