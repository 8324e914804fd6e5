//! The ways in which a workload can reach a server. Each wraps any workload.

use clap::ValueEnum;

use super::template::Script;
use super::wording::{Wording, keys_of};
use super::{Exchange, Size, Workload};

/// The script that calls one command, and its SHA-1.
pub const RELAY: &str = "return redis.call(unpack(ARGV))";
const RELAY_SHA: &str = "3c44b7a40779a5c68a6e3920550ff76660a813aa";
/// Commands in a transaction, rounded up to whole requests.
const TRANSACTION: usize = 8;
const NUMERALS: [&str; 11] = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10"];

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Interface {
    /// Plain TCP.
    Resp2,
    /// After HELLO 3.
    Resp3,
    /// TLS 1.3 with client certificates.
    Tls,
    /// A Unix socket.
    Unix,
    /// ringkv without io_uring. The peers are as with resp2.
    Epoll,
    /// Eight commands in each MULTI and EXEC.
    Multi,
    /// Each command through EVALSHA and redis.call.
    Lua,
    /// One node with all slots.
    Cluster,
    /// With the AOF, synced each second.
    Aof,
}

impl Interface {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn carries(self, workload: &Workload) -> bool {
        let refused: &[&str] = match self {
            // The generator's subscribers have no TLS.
            Self::Tls => &["publish"],
            Self::Multi => &["multi"],
            // A SELECT ends with its script.
            Self::Lua => &["multi", "evalsha", "function", "select"],
            Self::Cluster => &["move", "swapdb"],
            _ => &[],
        };
        !workload.commands().any(|name| refused.iter().any(|it| name.split('|').next() == Some(it)))
    }

    /// Whether the workload and its data need a hash tag. Without one, keys spread over all slots.
    pub fn tags(self, workload: &Workload) -> bool {
        let commands = || Wording::new(workload.exchange, workload.data.small).commands;
        self == Self::Cluster && commands().iter().any(|command| keys_of(command).len() > 1)
    }

    pub fn script(self, workload: &Workload, size: Size) -> Script {
        let Exchange(request, reply) = workload.exchange;
        let is_resp3 = self == Self::Resp3;
        let reply = workload.resp3_reply.filter(|_| is_resp3).unwrap_or(reply);
        let mut wording = Wording::new(Exchange(request, reply), size);
        wording.is_tagged = self.tags(workload);
        match self {
            Self::Multi => wrap_in_transaction(&mut wording),
            Self::Lua => wrap_in_scripts(&mut wording),
            _ => {}
        }
        let script = Script::encode(&wording, workload.data.prefix, size);
        Script { is_resp3, subscribers: workload.subscribers, ..script }
    }
}

fn wrap_in_transaction(wording: &mut Wording) {
    let items = wording.items();
    let copies = TRANSACTION.div_ceil(wording.commands.len());
    let queued = copies * wording.commands.len();
    let mut commands = vec![vec![("MULTI", 0)]];
    let mut reply = vec![("+OK".to_owned(), 0)];
    reply.extend(vec![("+QUEUED".to_owned(), 0); queued]);
    reply.push((format!("*{queued}"), 0));
    // Each copy has items of its own.
    for first in (0..).step_by(items as usize).take(copies) {
        for command in &wording.commands {
            commands.push(command.iter().map(|&(word, item)| (word, first + item)).collect());
        }
        reply.extend(wording.reply.iter().map(|(word, item)| (word.clone(), first + item)));
    }
    commands.push(vec![("EXEC", 0)]);
    (wording.commands, wording.reply) = (commands, reply);
}

fn wrap_in_scripts(wording: &mut Wording) {
    for command in &mut wording.commands {
        let keys = keys_of(command);
        let call = [("EVALSHA", 0), (RELAY_SHA, 0), (NUMERALS[keys.len()], 0)];
        *command = [&call[..], &keys, command].concat();
    }
}
