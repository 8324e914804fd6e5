//! What several families of commands have in common.

pub mod deadline;
pub mod destination;
pub mod members;
pub mod multi_pop;
pub mod random;
pub mod ranks;
pub mod repeats;
pub mod scan;
