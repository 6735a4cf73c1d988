//! What the weights of a cgroup tree come to, on one disk.

use isobench_model::units::Bytes;
use isobench_telemetry::cgroup_tree::{DEFAULT_WEIGHT, Node};

use crate::snapshot::DiskReading;

/// For each cgroup, whether it or any below it meets `test`.
pub fn anywhere_within(nodes: &[Node], test: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut found: Vec<bool> = (0..nodes.len()).map(test).collect();
    for (index, node) in nodes.iter().enumerate().rev() {
        if let Some(parent) = node.parent {
            found[parent] |= found[index];
        }
    }
    found
}

/// For each cgroup, whether any of its children is marked.
pub fn above(nodes: &[Node], marks: &[bool]) -> Vec<bool> {
    let mut found = vec![false; nodes.len()];
    for parent in nodes.iter().zip(marks).filter(|(_, mark)| **mark).filter_map(|(node, _)| node.parent) {
        found[parent] = true;
    }
    found
}

/// The innermost cgroups with a raised weight. A raised slice that holds other weights only passes them on.
pub fn favoured(nodes: &[Node], weight_of: impl Fn(&Node) -> Option<u32>) -> Vec<bool> {
    let weight = |index: usize| weight_of(&nodes[index]).unwrap_or(DEFAULT_WEIGHT);
    let holds_others = above(nodes, &anywhere_within(nodes, |index| weight(index) != DEFAULT_WEIGHT));
    (0..nodes.len()).map(|index| weight(index) > DEFAULT_WEIGHT && !holds_others[index]).collect()
}

/// The cgroup at `index`, and then each one above it.
pub fn lineage(nodes: &[Node], index: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(index), |index| nodes[*index].parent)
}

/// The kernel sums a wait over a cgroup's children, so thirty that wait a little would pass for one that always does.
/// This gives each cgroup the largest figure of those within it that have no child with one.
pub fn largest_of_leaves<T: PartialOrd + Copy>(
    nodes: &[Node],
    figure: impl Fn(usize) -> Option<T>,
) -> Vec<Option<T>> {
    let mut largest: Vec<Option<T>> = vec![None; nodes.len()];
    for (index, node) in nodes.iter().enumerate().rev() {
        largest[index] = largest[index].or_else(|| figure(index));
        if let Some(parent) = node.parent.filter(|parent| largest[*parent] < largest[index]) {
            largest[parent] = largest[index];
        }
    }
    largest
}

/// The share of the disk that each cgroup is owed while the `busy` ones want all that they can get.
pub fn shares(nodes: &[Node], disk: &DiskReading, busy: &[bool]) -> Vec<Option<f64>> {
    let weight = |node: &Node| f64::from(disk.weight_of(node).unwrap_or(DEFAULT_WEIGHT).max(1));
    let (mut rivals, mut shares) = (vec![0.0; nodes.len()], vec![Some(1.0); nodes.len()]);
    for (node, _) in nodes.iter().zip(busy).filter(|(_, is_busy)| **is_busy) {
        node.parent.into_iter().for_each(|parent| rivals[parent] += weight(node));
    }
    for (index, node) in nodes.iter().enumerate() {
        if let Some(parent) = node.parent {
            shares[index] =
                shares[parent].filter(|_| busy[index]).map(|above| above * weight(node) / rivals[parent]);
        }
    }
    shares
}

/// The cgroups worth a line: the protected ones, and each busy one that has no busy child.
pub struct Listing {
    pub indices: Vec<usize>,
    pub protected: Vec<bool>,
    /// An idle cgroup has no share.
    pub shares: Vec<Option<f64>>,
}

impl Listing {
    pub fn of(nodes: &[Node], disk: &DiskReading, is_busy: impl Fn(usize) -> bool) -> Self {
        let (busy, is_enforced) =
            (anywhere_within(nodes, is_busy), disk.heeds_weights() || disk.limit_control().is_some());
        let protected: Vec<bool> = favoured(nodes, |node| disk.weight_of(node).filter(|_| is_enforced));
        let has_busy_child = above(nodes, &busy);
        let indices =
            (0..nodes.len()).filter(|index| protected[*index] || (busy[*index] && !has_busy_child[*index]));
        Self { indices: indices.collect(), shares: shares(nodes, disk, &busy), protected }
    }
}

/// The parent and its `memory.low`, if that is below what this cgroup asks for.
pub fn cap_on(nodes: &[Node], index: usize) -> Option<(usize, Bytes)> {
    let (parent, low) = (nodes[index].parent?, nodes[index].memory_low?);
    // The root has no such file, and caps nothing. `max` asks for whatever the parent has.
    let cap = nodes[parent].parent.and(nodes[parent].memory_low)?;
    (cap < low && (low.0 < u64::MAX || cap.0 == 0)).then_some((parent, cap))
}
