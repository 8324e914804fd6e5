//! What a replica says to its primary before the data comes.

use std::io;

use super::link::Request;
use crate::net::Outbound;
use crate::persistence::Id;

/// Valkey sends hash fields' deadlines only to a replica that is at least this.
const VALKEY_VERSION: &[u8] = b"9.1.0";

pub enum Answer {
    /// The stream goes on, perhaps under a new id.
    Continue(Option<Id>),
    /// A snapshot follows, of the stream at this offset.
    Full(Id, u64),
    /// A snapshot must be fetched over a second connection, which names this client.
    SecondChannel(Vec<u8>),
}

pub fn introduce(primary: &mut Outbound, request: &Request) -> io::Result<Answer> {
    let pong = primary.ask(&[b"PING"])?;
    let needs_login = ["-NOAUTH", "-NOPERM", "-ERR operation not permitted"];
    if pong.starts_with(b"-") && !needs_login.iter().any(|error| pong.starts_with(error.as_bytes()))
    {
        return Err(unexpected("PING", &pong));
    }
    log_in(primary, request)?;
    // An older primary refuses what it does not know, and does without.
    announce(primary, request, &[])?;
    let mut capabilities: Vec<&[u8]> = vec![b"REPLCONF", b"capa", b"eof", b"capa", b"psync2"];
    if request.takes_second_channel {
        capabilities.extend([&b"capa"[..], b"rdb-channel-repl"]);
    }
    primary.ask(&capabilities)?;
    primary.ask(&[b"REPLCONF", b"version", VALKEY_VERSION])?;

    let [id, next] = request.resume.map_or(["?", "-1"].map(String::from), |(id, offset)| {
        [id.to_string(), (offset + 1).to_string()]
    });
    let words = [b"PSYNC", id.as_bytes(), next.as_bytes(), b"FAILOVER"];
    parse_answer(&primary.ask(&words[..3 + usize::from(request.is_failover)])?)
}

/// Asks for only the snapshot, while the stream flows to `client`.
pub fn fetch(primary: &mut Outbound, request: &Request, client: &[u8]) -> io::Result<(Id, u64)> {
    log_in(primary, request)?;
    let options: [&[u8]; _] =
        [b"capa", b"eof", b"rdb-only", b"1", b"rdb-channel", b"1", b"main-ch-client-id", client];
    let answer = announce(primary, request, &options)?;
    if answer.starts_with(b"-") {
        return Err(unexpected("REPLCONF", &answer));
    }
    match parse_answer(&primary.ask(&[b"PSYNC", b"?", b"-1"])?)? {
        Answer::Full(id, offset) => Ok((id, offset)),
        _ => Err(io::Error::other("it offers no snapshot")),
    }
}

fn announce(primary: &mut Outbound, request: &Request, more: &[&[u8]]) -> io::Result<Vec<u8>> {
    let port = request.announced_port.to_string();
    let mut words: Vec<&[u8]> = vec![b"REPLCONF", b"listening-port", port.as_bytes()];
    if !request.announced_host.is_empty() {
        words.extend([b"ip-address", &request.announced_host[..]]);
    }
    primary.ask(&[&words, more].concat())
}

fn log_in(primary: &mut Outbound, Request { user, password, .. }: &Request) -> io::Result<()> {
    let answer = match (&user[..], &password[..]) {
        (_, []) => return Ok(()),
        ([], _) => primary.ask(&[b"AUTH", password])?,
        _ => primary.ask(&[b"AUTH", user, password])?,
    };
    // Only the code is shown, since an error can repeat the password.
    let code = answer.split(|&byte| byte == b' ').next().unwrap_or_default();
    match answer.starts_with(b"-") {
        true => Err(unexpected("`masteruser` and `masterauth`", code)),
        false => Ok(()),
    }
}

fn parse_answer(line: &[u8]) -> io::Result<Answer> {
    let words: Vec<_> = line.split(|&byte| byte == b' ').collect();
    let offset = |text| store::number::parse_integer(text)?.try_into().ok();
    let answer = match words[..] {
        [b"+CONTINUE"] => Some(Answer::Continue(None)),
        [b"+CONTINUE", id] => Id::parse(id).map(|id| Answer::Continue(Some(id))),
        [b"+FULLRESYNC", id, at] => {
            Id::parse(id).zip(offset(at)).map(|(id, at)| Answer::Full(id, at))
        }
        [b"+RDBCHANNELSYNC", client] => Some(Answer::SecondChannel(client.to_vec())),
        _ => None,
    };
    answer.ok_or_else(|| unexpected("PSYNC", line))
}

pub fn unexpected(to: &str, answer: &[u8]) -> io::Error {
    io::Error::other(format!("it answers {to} with \"{}\"", answer.escape_ascii()))
}
