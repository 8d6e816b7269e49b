//! Which programs can lead to which.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, DfsPostOrder, Walker};

use super::sites::targets;
use crate::object::flow::{Arguments, Flow, SiteAt};
use crate::object::{FunctionIndex, Object};

pub struct Graph {
    /// It has a node for each function, in their order.
    edges: DiGraph<(), ()>,
    /// The programs that no other leads to. Those that are in no slot come first.
    pub roots: Vec<FunctionIndex>,
    /// The sets of programs that can lead to one another.
    pub cycles: Vec<BTreeSet<FunctionIndex>>,
}

fn node(function: FunctionIndex) -> NodeIndex {
    NodeIndex::new(function.0)
}

fn function(node: NodeIndex) -> FunctionIndex {
    FunctionIndex(node.index())
}

impl Graph {
    pub fn of(object: &Object, flow: &Flow) -> Graph {
        let mut edges = DiGraph::new();
        for _ in &object.functions {
            edges.add_node(());
        }
        // A running extension is entered from the program whose function it replaces.
        let mut led_to: BTreeSet<_> = object.programs().filter(|at| object.function(*at).replaces.is_some()).collect();
        for (&program, sites) in &flow.sites {
            // petgraph lists a node's newest edge first, so adding them backwards keeps them in order.
            for target in targets_of_sites(object, sites).into_iter().rev() {
                edges.add_edge(node(program), node(target), ());
                if target != program {
                    led_to.insert(target);
                }
            }
        }
        let in_slots = slotted(object);
        let mut roots: Vec<FunctionIndex> = object.programs().filter(|program| !led_to.contains(program)).collect();
        roots.sort_by_key(|program| in_slots.contains(program));
        Graph { cycles: cycles(&edges), edges, roots }
    }

    /// The pairs of a program and one that it can hop to.
    pub fn pairs(&self) -> usize {
        self.edges.edge_count()
    }

    /// The programs that `program` can reach in one hop.
    pub fn next(&self, program: FunctionIndex) -> impl Iterator<Item = FunctionIndex> {
        self.edges.neighbors(node(program)).map(function)
    }

    /// `entry` and every program that it can lead to.
    pub fn reachable(&self, entry: FunctionIndex) -> BTreeSet<FunctionIndex> {
        Dfs::new(&self.edges, node(entry)).iter(&self.edges).map(function).collect()
    }

    /// All that `starts` reach, each after those that it leads to, but for those that close a cycle.
    pub fn post_order(&self, starts: impl Iterator<Item = FunctionIndex>) -> Vec<FunctionIndex> {
        let mut order = DfsPostOrder::empty(&self.edges);
        let mut programs = Vec::new();
        for start in starts {
            order.move_to(node(start));
            programs.extend((&mut order).iter(&self.edges).map(function));
        }
        programs
    }
}

/// The programs that any of one program's sites can lead to.
fn targets_of_sites(object: &Object, sites: &BTreeMap<SiteAt, Arguments>) -> BTreeSet<FunctionIndex> {
    // A site that is not reached still counts if its map is known, since a loader's settings may open the way.
    let mut usable: Vec<&Arguments> = sites.values().filter(|site| site.reached || !site.maps.is_empty()).collect();
    // An unrolled loop gives many sites with the same arguments, and finding their targets once is enough.
    usable.dedup();
    usable.into_iter().flat_map(|site| targets(object, site)).collect()
}

fn cycles(edges: &DiGraph<(), ()>) -> Vec<BTreeSet<FunctionIndex>> {
    let mut cycles = Vec::new();
    for members in petgraph::algo::kosaraju_scc(edges) {
        if members.len() > 1 || edges.contains_edge(members[0], members[0]) {
            cycles.push(members.into_iter().map(function).collect());
        }
    }
    cycles.sort();
    cycles
}

/// The programs that are in some slot.
pub fn slotted(object: &Object) -> BTreeSet<FunctionIndex> {
    object.maps.iter().flat_map(|map| map.slots.values()).map(|content| content.program).collect()
}
