//! MIGRATE. Another thread talks to the target, and only writers of the same keys wait for it.

use std::io;
use std::mem::take;
use std::net::IpAddr;
use std::time::Duration;

use resp::Arguments;
use store::{Entry, Parcel};

use crate::command::prelude::*;
use crate::command::{Errand, Finish, KeyFlags};
use crate::net::kept::{self, Address, Target};
use crate::net::{self, Outbound};

const FIRST_OPTION: usize = 6;
/// The target adds its time to a lifetime, and drops the key if that overflows.
const LONGEST_LIFETIME: Millis = 1 << 62;
const MOST_FREED_HERE: usize = 64 << 10;
const UNREACHABLE: Error = Error::new("IOERR error or timeout connecting to the client");

type Request = Vec<Vec<u8>>;
/// What was being done, and what went wrong.
type Failure = (&'static str, io::Error);

pub fn command() -> Command {
    let moved = RW | ACCESS | DELETE;
    Command::data("migrate", -6, WRITE, migrate)
        .key(3, moved)
        .keys(KeySpec::after("KEYS", -2, moved | KeyFlags::INCOMPLETE).through(-1, 1))
        .key_finder(|request| {
            let listed = Layout::of(request).keys.filter(|_| request.at(3).is_empty());
            listed
                .map_or(3..4, |first| first..request.len())
                .map(|index| (index, RW | ACCESS | DELETE))
                .collect()
        })
        .secrets(is_secret)
        .category(Category::DANGEROUS)
        .tips(&["nondeterministic_output"])
        .doc("2.6.0", "O(N) in the values", "Moves keys to another server.")
        .syntax(
            "host port:integer <key|\"\"> destination-db:integer timeout:integer [COPY] [REPLACE] \
             [<AUTH password|AUTH2 (username password)>] [KEYS key:key...]",
        )
}

/// Where the options cannot be told apart, any of them may be a misplaced password.
fn is_secret(request: Arguments<'_>, index: usize) -> bool {
    /// This is asked for every word, so it must not read them all.
    const MOST_READ: usize = 32;
    let layout = Layout::of(request.slice(0..request.len().min(MOST_READ)));
    match layout.is_bad || (layout.keys.is_none() && request.len() > MOST_READ) {
        true => index >= FIRST_OPTION,
        false => layout.logins.iter().any(|login| login.contains(&index)),
    }
}

/// Where the options of a request are.
#[derive(Default)]
struct Layout {
    copies: bool,
    replaces: bool,
    logins: Vec<std::ops::Range<usize>>,
    keys: Option<usize>,
    is_bad: bool,
}

impl Layout {
    fn of(request: Arguments<'_>) -> Self {
        let (mut layout, mut next) = (Self::default(), FIRST_OPTION);
        while next < request.len() && layout.keys.is_none() {
            next += 1;
            match &*Word::new(request.at(next - 1)) {
                b"COPY" => layout.copies = true,
                b"REPLACE" => layout.replaces = true,
                b"KEYS" => layout.keys = Some(next),
                word @ (b"AUTH" | b"AUTH2") => {
                    let end = next + if word == b"AUTH" { 1 } else { 2 };
                    layout.is_bad |= end > request.len();
                    layout.logins.push(std::mem::replace(&mut next, end)..end);
                }
                _ => layout.is_bad = true,
            }
        }
        layout
    }
}

struct Migration {
    /// The next round.
    transfer: Transfer,
    removes: bool,
    /// What the target has taken in earlier rounds.
    delivered: Parcel,
    error: Option<Error>,
}

struct Transfer {
    address: Address,
    source: Option<IpAddr>,
    timeout: Duration,
    tls: Option<tls::Connector>,
    login: Option<Request>,
    database: i64,
    is_asking: bool,
    replaces: bool,
    compresses: bool,
    keys: Parcel,
    /// Keys that the target is to give up again.
    withdrawn: Vec<Vec<u8>>,
    now: Millis,
}

#[derive(Default)]
struct Report {
    /// Whether the target has taken each key, as far as it has answered.
    taken: Vec<bool>,
    error: Option<Error>,
}

fn migrate(cx: &mut Context<'_>) -> Outcome {
    let (args, layout) = (cx.args, Layout::of(*cx.args));
    if layout.is_bad {
        return Err(Error::SYNTAX);
    } else if layout.keys.is_some() && !args.at(3).is_empty() {
        return Err(Error::new(
            "ERR When using MIGRATE KEYS option, the key argument must be set to the empty string",
        ));
    }
    let (timeout, database) = (args.integer(5)?, args.integer(4)?);
    let mut keys = Parcel::default();
    for index in layout.keys.map_or(3..4, |first| first..args.len()) {
        cx.keys.read(args.key(index)).into_iter().for_each(|entry| keys.push(entry));
    }
    if keys.is_empty() {
        cx.reply.simple("NOKEY");
        return Ok(());
    }

    let login = layout.logins.last().map(|login| {
        let words = args.slice(login.clone()).iter();
        [&b"AUTH"[..]].into_iter().chain(words).map(Vec::from).collect()
    });
    let port = args.integer(2).ok().and_then(|port| port.try_into().ok());
    let transfer = Transfer {
        address: (String::from_utf8_lossy(args.at(1)).into(), port.ok_or(UNREACHABLE)?),
        source: cx.config.source_address().map_err(|error| format!("ERR {error}"))?,
        timeout: Duration::from_millis(if timeout > 0 { timeout as u64 } else { 1000 }),
        tls: cx.config.cluster_tls().map(|context| context.connector.clone()),
        login,
        database,
        is_asking: cx.config.cluster_enabled,
        replaces: layout.replaces,
        compresses: cx.config.rdbcompression,
        keys,
        withdrawn: Vec::new(),
        now: cx.now,
    };
    let removes = !layout.copies;
    Migration { transfer, removes, delivered: Parcel::default(), error: None }.send(cx)
}

impl Migration {
    /// Where it may not wait, as after several rounds, nothing can change before this one ends.
    fn send(self, cx: &mut Context<'_>) -> Outcome {
        let work = move || -> Finish {
            let report = self.transfer.run();
            Box::new(move |cx, _| self.conclude(cx, report))
        };
        match cx.leeway == Leeway::Full {
            true => cx.run_errand(Errand { work: Box::new(work), is_remote: true }),
            false => work()(cx, true)?,
        }
        Ok(())
    }

    /// Removes the keys that the target has taken, all at once. If one has changed since it was
    /// sent, another round first brings the target up to date.
    fn conclude(mut self, cx: &mut Context<'_>, mut report: Report) -> Outcome {
        let (transfer, mut unchanged) = (&mut self.transfer, Vec::new());
        let (earlier, sent) = (take(&mut self.delivered), take(&mut transfer.keys));
        self.error = self.error.or(report.error.take());
        transfer.withdrawn.clear();
        for copy in earlier.iter().chain(report.taken_of(&sent)).filter(|_| self.removes) {
            let has_expired = cx.keys.is_expired(copy);
            match cx.keys.peek(Key::new(copy.key())) {
                Some(entry) if entry.is_unchanged_from(copy) => unchanged.push(copy),
                Some(entry) => transfer.keys.push(entry),
                // It expires there too.
                None if has_expired => {}
                None => transfer.withdrawn.push(copy.key().to_vec()),
            }
        }
        let outcome = if transfer.keys.is_empty() && transfer.withdrawn.is_empty() {
            remove(cx, &unchanged);
            cx.reply.ok();
            self.error.map_or(Ok(()), Err)
        } else {
            (transfer.replaces, transfer.now) = (true, cx.now);
            unchanged.into_iter().for_each(|copy| self.delivered.push(copy));
            self.send(cx)
        };
        [earlier, sent].into_iter().for_each(|keys| release(cx, keys));
        outcome
    }
}

fn remove(cx: &mut Context<'_>, moved: &[Entry<'_>]) {
    let removed = moved.iter().map(Entry::key).filter(|name| cx.keys.remove(Key::new(name)));
    let effect: Vec<_> = [&b"DEL"[..]].into_iter().chain(removed).collect();
    if effect.len() > 1 {
        cx.effects.instead(|instead| instead.bulks(&effect));
    }
}

/// These may be the last references to large values. Small ones are not worth waking a thread for.
fn release(cx: &mut Context<'_>, keys: Parcel) {
    if keys.bytes() > MOST_FREED_HERE {
        cx.keys.discard(keys);
    }
}

impl Report {
    fn taken_of<'a>(&self, sent: &'a Parcel) -> impl Iterator<Item = Entry<'a>> {
        sent.iter().zip(&self.taken).filter_map(|(entry, taken)| taken.then_some(entry))
    }

    /// Reads one reply, and returns whether it tells of success.
    fn hear(&mut self, link: &mut Outbound) -> Result<bool, Failure> {
        let line = link.line().map_err(|error| ("reading", error))?;
        if let Some(text) = line.strip_prefix(b"-") {
            self.error.get_or_insert_with(|| {
                Error::quoting("ERR Target instance replied with error: ", text, "")
            });
        }
        match line[0] {
            kind @ (b'+' | b':' | b'-') => Ok(kind != b'-'),
            _ => Err(("reading", io::ErrorKind::InvalidData.into())),
        }
    }
}

impl Transfer {
    fn run(&self) -> Report {
        let mut connection = kept::take(&self.address);
        connection.take_if(|target| {
            target.link.stream.is_encrypted() != self.tls.is_some()
                || (std::mem::replace(&mut target.timeout, self.timeout) != self.timeout
                    && target.link.set_timeout(self.timeout).is_err())
        });
        loop {
            let (was_kept, mut report) = (connection.is_some(), Report::default());
            let Some(mut target) = connection.take().or_else(|| self.dial()) else {
                return Report { error: Some(UNREACHABLE), ..report };
            };
            match self.exchange(&mut target, &mut report) {
                Ok(()) => kept::keep(self.address.clone(), target),
                // The target may have closed a connection while it was kept.
                Err((_, error))
                    if was_kept
                        && report.taken.is_empty()
                        && error.kind() != io::ErrorKind::WouldBlock =>
                {
                    continue;
                }
                Err((doing, _)) => {
                    let text = format!("IOERR error or timeout {doing} to target instance");
                    report.error.get_or_insert(text.into());
                }
            }
            return report;
        }
    }

    fn dial(&self) -> Option<Target> {
        let (host, port) = &self.address;
        let link = net::dial(host, *port, self.source, self.timeout, self.tls.as_ref());
        link.ok().map(|link| Target { link, database: 0, timeout: self.timeout })
    }

    fn exchange(&self, target: &mut Target, report: &mut Report) -> Result<(), Failure> {
        let (link, writing) = (&mut target.link, |error| ("writing", error));
        let select = vec![b"SELECT".to_vec(), self.database.to_string().into_bytes()];
        let mut opening: Vec<_> = self.login.iter().cloned().chain([select]).collect();
        // Keys that followed a refused SELECT would go to another database.
        if target.database != self.database {
            self.send(link, &opening, &Parcel::default()).map_err(writing)?;
            let mut is_selected = false;
            for _ in opening.drain(..) {
                is_selected = report.hear(link)?;
            }
            if is_selected {
                target.database = self.database;
            }
            if report.error.is_some() {
                return Ok(());
            }
        }
        for name in &self.withdrawn {
            opening.extend(self.is_asking.then(|| vec![b"ASKING".to_vec()]));
            opening.push(vec![b"DEL".to_vec(), name.clone()]);
        }
        self.send(link, &opening, &self.keys).map_err(writing)?;
        opening.iter().try_for_each(|_| report.hear(link).map(drop))?;
        let is_open = report.error.is_none();
        for _ in 0..self.keys.len() {
            let is_taken = report.hear(link)? && is_open;
            report.taken.push(is_taken);
        }
        Ok(())
    }

    fn send(&self, link: &Outbound, opening: &[Request], keys: &Parcel) -> io::Result<()> {
        let mut out = link.pipeline();
        opening.iter().try_for_each(|words| out.push(words))?;
        let restore = if self.is_asking { "RESTORE-ASKING" } else { "RESTORE" };
        for entry in keys.iter() {
            let lifetime = entry
                .deadline()
                .map_or(0, |deadline| deadline.saturating_sub(self.now).clamp(1, LONGEST_LIFETIME))
                .to_string();
            let payload = rdb::payload::write_value(Vec::new(), entry, self.compresses)?;
            let words =
                [restore.as_bytes(), entry.key(), lifetime.as_bytes(), &payload, b"REPLACE"];
            out.push(&words[..4 + usize::from(self.replaces)])?;
        }
        out.flush()
    }
}
