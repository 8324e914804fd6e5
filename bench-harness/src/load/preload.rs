//! Puts a data set on the server.

use std::ops::Range;

use anyhow::{Context, Result};

use super::keys::Order;
use super::target::Target;
use super::{Generator, Limit, Traffic};
use crate::workload::template::Script;
use crate::workload::wording::Wording;
use crate::workload::{DataSet, Pass, Size};

/// Small, so that the server's buffers do not show in its memory figures.
const BATCH_BYTES: usize = 32 << 10;

pub fn preload(target: &Target, data: &DataSet, size: Size, progress: impl Fn(f64)) -> Result<()> {
    preload_keys(target, data, size, false, progress)
}

/// With `is_tagged`, all keys go to one slot of a cluster.
pub fn preload_keys(
    target: &Target,
    data: &DataSet,
    size: Size,
    is_tagged: bool,
    progress: impl Fn(f64),
) -> Result<()> {
    for pass in data.preload {
        let (exchange, visited) = match *pass {
            Pass::Once(exchange) => (exchange, Size { keys: 1, members: 1, ..size }),
            Pass::EachKey(exchange) => (exchange, Size { members: 1, ..size }),
            Pass::EachMember(exchange) => (exchange, size),
        };
        let wording = Wording { is_tagged, ..Wording::new(exchange, size) };
        let script = Script { size: visited, ..Script::encode(&wording, data.prefix, size) };
        write_items(target, script, 0..visited.items(), &progress).context("cannot preload")?;
    }
    Ok(())
}

/// Sends one request for each item, on one connection so that they arrive in order.
pub fn write_items(
    target: &Target,
    script: Script,
    items: Range<u64>,
    progress: impl Fn(f64),
) -> Result<()> {
    let traffic = Traffic {
        connections: 1,
        depth: BATCH_BYTES.div_ceil(script.request.bytes().len()),
        rate: None,
        order: Order::Sequential { first_item: items.start },
    };
    let limit = Limit::Requests(items.end - items.start);
    Generator::connect(target, script, traffic, 0)?.run(limit, progress).map(drop)
}
