//! What the weights of a cgroup tree come to, on one disk.

use isobench_telemetry::block::DeviceNumber;
use isobench_telemetry::cgroup_tree::{DEFAULT_WEIGHT, Node};

/// For each cgroup, whether it or any below it meets `test`.
pub fn anywhere_within(nodes: &[Node], test: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut found: Vec<bool> = (0..nodes.len()).map(test).collect();
    for (place, node) in nodes.iter().enumerate().rev() {
        if let Some(parent) = node.parent {
            found[parent] |= found[place];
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
pub fn protected(nodes: &[Node], disk: DeviceNumber) -> Vec<bool> {
    let weight = |place: usize| nodes[place].weight_on(disk).unwrap_or(DEFAULT_WEIGHT);
    let holds_others = above(nodes, &anywhere_within(nodes, |place| weight(place) != DEFAULT_WEIGHT));
    (0..nodes.len()).map(|place| weight(place) > DEFAULT_WEIGHT && !holds_others[place]).collect()
}

/// The share of the disk that each is owed while those that are `busy` want all that they can get.
pub fn shares(nodes: &[Node], disk: DeviceNumber, busy: &[bool]) -> Vec<Option<f64>> {
    let weight = |node: &Node| f64::from(node.weight_on(disk).unwrap_or(DEFAULT_WEIGHT).max(1));
    let (mut rivals, mut shares) = (vec![0.0; nodes.len()], vec![Some(1.0); nodes.len()]);
    for (node, _) in nodes.iter().zip(busy).filter(|(_, is_busy)| **is_busy) {
        node.parent.into_iter().for_each(|parent| rivals[parent] += weight(node));
    }
    for (place, node) in nodes.iter().enumerate() {
        if let Some(parent) = node.parent {
            shares[place] =
                shares[parent].filter(|_| busy[place]).map(|above| above * weight(node) / rivals[parent]);
        }
    }
    shares
}

/// The cgroups worth a line: the protected ones, and each busy one that has no busy child to speak for it.
pub struct Listing {
    pub places: Vec<usize>,
    pub protected: Vec<bool>,
    /// `None` for one that is idle.
    pub shares: Vec<Option<f64>>,
}

impl Listing {
    pub fn of(nodes: &[Node], disk: DeviceNumber, is_busy: impl Fn(usize) -> bool) -> Self {
        let (busy, protected) = (anywhere_within(nodes, is_busy), protected(nodes, disk));
        let has_busy_child = above(nodes, &busy);
        let places =
            (0..nodes.len()).filter(|place| protected[*place] || (busy[*place] && !has_busy_child[*place]));
        Self { places: places.collect(), shares: shares(nodes, disk, &busy), protected }
    }
}
