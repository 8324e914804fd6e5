//! The snapshot from which a server decides where a command belongs.

use std::collections::BTreeMap;

use crate::{Address, NodeId, Slot, SlotSet};

/// How clients reach a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub id: NodeId,
    pub address: Address,
    /// Empty if the node announces none.
    pub hostname: String,
    /// The host by `cluster-preferred-endpoint-type`; `None` for `unknown-endpoint`.
    pub preferred: Option<String>,
}

/// One node's view at one instant. It never changes: a new one replaces it.
#[derive(Debug)]
pub struct Routing {
    pub(crate) is_up: bool,
    /// This node, then the others that the fields below refer to by position.
    pub(crate) endpoints: Vec<Endpoint>,
    pub(crate) primary: Option<u16>,
    pub(crate) owners: Box<[u16; Slot::COUNT]>,
    pub(crate) mine: SlotSet,
    pub(crate) migrating: BTreeMap<Slot, u16>,
    pub(crate) importing: BTreeMap<Slot, u16>,
}

impl Routing {
    pub(crate) const MYSELF: u16 = 0;
    pub(crate) const NOBODY: u16 = u16::MAX;

    /// Whether `cluster_state` is `ok`.
    #[inline]
    pub fn is_up(&self) -> bool {
        self.is_up
    }

    #[inline]
    pub fn is_mine(&self, slot: Slot) -> bool {
        self.owners[slot.index()] == Self::MYSELF
    }

    /// This node's slots that are not on their way to another.
    pub fn settled_slots(&self) -> SlotSet {
        self.mine.difference(&self.migrating.keys().copied().collect())
    }

    /// Whether this node has a right to keys of the slot, as a primary.
    pub fn holds_or_imports(&self, slot: Slot) -> bool {
        self.is_mine(slot) || self.importing.contains_key(&slot)
    }

    /// Whether this node is a replica of the slot's owner.
    #[inline]
    pub fn is_replicated(&self, slot: Slot) -> bool {
        Some(self.owners[slot.index()]) == self.primary
    }

    pub fn myself(&self) -> &Endpoint {
        &self.endpoints[usize::from(Self::MYSELF)]
    }

    pub fn primary(&self) -> Option<&Endpoint> {
        self.endpoint(self.primary?)
    }

    pub fn owner(&self, slot: Slot) -> Option<&Endpoint> {
        self.endpoint(self.owners[slot.index()])
    }

    /// As in Redis, the mark can outlast this node's ownership of the slot.
    #[inline]
    pub fn migrating_to(&self, slot: Slot) -> Option<&Endpoint> {
        self.endpoint(*self.migrating.get(&slot)?)
    }

    #[inline]
    pub fn importing_from(&self, slot: Slot) -> Option<&Endpoint> {
        self.endpoint(*self.importing.get(&slot)?)
    }

    fn endpoint(&self, position: u16) -> Option<&Endpoint> {
        self.endpoints.get(usize::from(position))
    }
}
