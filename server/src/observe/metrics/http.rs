//! Enough HTTP for a scraper or a probe: one GET on each connection, with every resource bounded.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::config::CpuList;
use crate::process::threads;

pub const OK: &str = "200 OK";
pub const UNAVAILABLE: &str = "503 Service Unavailable";
/// On each address. Further ones wait to be accepted.
pub const MOST_CONNECTIONS: usize = 16;
const LONGEST_REQUEST: usize = 16 * 1024;
const MOST_HEADERS: usize = 100;
/// For sending the request, and again for taking the response.
const TIME_LIMIT: Duration = Duration::from_secs(5);
/// The same, while all places are taken: idle connections must not keep a probe waiting.
const CROWDED_TIME_LIMIT: Duration = Duration::from_millis(100);
const PAUSE: Duration = Duration::from_millis(10);

pub struct Response {
    pub status: &'static str,
    pub content_type: &'static str,
    pub body: String,
}

impl Response {
    pub fn text(status: &'static str, body: impl Into<String>) -> Self {
        Self { status, content_type: "text/plain", body: body.into() }
    }
}

pub fn serve(
    listener: TcpListener,
    cpus: &CpuList,
    get: impl Fn(&str) -> Response + Send + Sync + 'static,
) -> io::Result<()> {
    let get = Arc::new(get);
    let accept = move || {
        loop {
            let Some(Ok((stream, _))) = (!is_crowded(&get)).then(|| listener.accept()) else {
                std::thread::sleep(PAUSE);
                continue;
            };
            let get = get.clone();
            let _ = threads::spawn("metrics", &CpuList::default(), move || {
                converse(stream, &*get, &|| is_crowded(&get))
            });
        }
    };
    threads::spawn("metrics", cpus, accept).map(drop)
}

/// The acceptor holds one reference, and so does each connection's thread.
fn is_crowded<T>(shared: &Arc<T>) -> bool {
    Arc::strong_count(shared) > MOST_CONNECTIONS
}

fn converse(
    stream: TcpStream,
    get: &dyn Fn(&str) -> Response,
    is_crowded: &dyn Fn() -> bool,
) -> io::Result<()> {
    stream.set_read_timeout(Some(CROWDED_TIME_LIMIT))?;
    stream.set_write_timeout(Some(CROWDED_TIME_LIMIT))?;
    let limited = || Limited { stream: &stream, start: Instant::now(), is_crowded };
    let request = read_request(limited())?;
    let Response { status, content_type, body } = match &request {
        Some((method, target)) if method == "GET" || method == "HEAD" => {
            get(target.split('?').next().unwrap_or_default())
        }
        Some(_) => Response::text("405 Method Not Allowed", ""),
        None => Response::text("400 Bad Request", "This port speaks HTTP: try /metrics.\n"),
    };
    let mut text = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\
         Allow: GET, HEAD\r\nConnection: close\r\n\r\n",
        body.len()
    );
    if request.is_none_or(|(method, _)| method != "HEAD") {
        text += &body;
    }
    limited().write_all(text.as_bytes())
}

/// The method and the target, unless the request is malformed or too long.
fn read_request(mut input: impl Read) -> io::Result<Option<(String, String)>> {
    let (mut buffer, mut filled) = (vec![0; LONGEST_REQUEST], 0);
    while let read @ 1.. = input.read(&mut buffer[filled..])? {
        filled += read;
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&buffer[..filled]) {
            Ok(status) if status.is_complete() => {
                return Ok(request.method.map(String::from).zip(request.path.map(String::from)));
            }
            Ok(_) if filled < buffer.len() => {}
            _ => break,
        }
    }
    Ok(None)
}

/// A stream with one deadline for all calls, so that a trickle cannot hold it for ever.
struct Limited<'a> {
    stream: &'a TcpStream,
    start: Instant,
    is_crowded: &'a dyn Fn() -> bool,
}

impl Limited<'_> {
    fn retry(&self, mut call: impl FnMut(&TcpStream) -> io::Result<usize>) -> io::Result<usize> {
        let limit = || if (self.is_crowded)() { CROWDED_TIME_LIMIT } else { TIME_LIMIT };
        while self.start.elapsed() < limit() {
            match call(self.stream) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
        }
        Err(ErrorKind::TimedOut.into())
    }
}

impl Read for Limited<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry(|mut stream| stream.read(buffer))
    }
}

impl Write for Limited<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(|mut stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_client_loses_its_place_only_when_all_are_taken() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        for is_crowded in [false, true] {
            let start = Instant::now() - CROWDED_TIME_LIMIT;
            let mut limited = Limited { stream: &stream, start, is_crowded: &|| is_crowded };
            assert_eq!(limited.write(b"late").is_err(), is_crowded);
        }
    }
}
