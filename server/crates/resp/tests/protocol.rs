use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ringkv_resp::{
    DoubleText, Limits, Mark, Parser, Progress, Protocol, ProtocolError, Reply, Requests,
};

type Parsed = (Vec<Vec<Vec<u8>>>, Option<ProtocolError>);

const OPEN: Limits = Limits { argument_length: 1 << 20, authenticated: true };

fn parse(input: &[u8], piece: usize, limits: Limits) -> Parsed {
    let (mut parser, mut out) = (Parser::default(), Requests::default());
    let error = input.chunks(piece).find_map(|mut piece| {
        if let Some((mut buffer, room)) = parser.lend() {
            buffer.extend_from_slice(piece.split_off(..room.min(piece.len())).unwrap());
            parser.take_back(buffer);
        }
        while !piece.is_empty() {
            let up_to = out.len() + 2;
            if let Err(error) = parser.parse(&mut piece, limits, &mut out, up_to) {
                return Some(error);
            }
        }
        None
    });
    ((0..out.len()).map(|index| out.get(index).iter().map(Vec::from).collect()).collect(), error)
}

fn flat(reply: &mut Reply) -> Vec<u8> {
    let mut bytes = Vec::new();
    reply.take_flat(Mark::default()..reply.mark(), &mut bytes);
    bytes
}

fn argument() -> impl Strategy<Value = Vec<u8>> {
    let length = prop_oneof![20 => 0..120usize, 1 => 4090..4100usize, 1 => 65_530..65_540usize, 1 => 131_070..200_000usize];
    (length, any::<u8>()).prop_map(|(len, seed)| (0..len).map(|i| (i / 3) as u8 ^ seed).collect())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 200, ..Default::default() })]

    #[test]
    fn requests_survive_any_split(
        requests in prop::collection::vec(prop::collection::vec(argument(), 1..5), 0..6),
        piece in prop_oneof![1..20usize, 20..200_000usize],
    ) {
        let mut wire = Reply::default();
        requests.iter().for_each(|request| wire.bulks(request));
        prop_assert!(parse(&flat(&mut wire), piece, OPEN) == (requests, None));
    }

    #[test]
    fn noise_parses_alike_whole_and_bytewise(
        words in prop::collection::vec(
            prop::sample::select(&["*1\r\n", "*2\r\n", "$1\r\n", "$0\r\n", "$", "*", "0", "1", "-", "\r\n", "a\r\n", "\r", "\n", "\"", " "][..]),
            0..24,
        ),
    ) {
        let input = words.concat().into_bytes();
        prop_assert_eq!(parse(&input, usize::MAX, OPEN), parse(&input, 1, OPEN));
    }

    #[test]
    fn a_double_reads_back_exactly(value in any::<f64>()) {
        let text = DoubleText::new(value);
        prop_assert_eq!(str::from_utf8(text.as_bytes()).unwrap().parse::<f64>().unwrap(), value);
    }
}

#[test]
fn malformed_requests_name_their_fault() {
    let long = |start: &str| format!("{start}{}", "1".repeat(70_000));
    let guest = Limits { authenticated: false, ..OPEN };
    for (input, limits, expected) in [
        ("*x\r\n".into(), OPEN, ProtocolError::InvalidCount),
        ("*01\r\n".into(), OPEN, ProtocolError::InvalidCount),
        ("*2147483648\r\n".into(), OPEN, ProtocolError::InvalidCount),
        ("*1\r\n:1\r\n".into(), OPEN, ProtocolError::ExpectedDollar(b':')),
        ("*1\r\n$-1\r\n".into(), OPEN, ProtocolError::InvalidLength),
        ("*1\r\n$1048577\r\n".into(), OPEN, ProtocolError::InvalidLength),
        ("get \"a\r\n".into(), OPEN, ProtocolError::UnbalancedQuotes),
        (long("a"), OPEN, ProtocolError::InlineTooLong),
        (long("*"), OPEN, ProtocolError::CountLineTooLong),
        (long("*1\r\n$"), OPEN, ProtocolError::LengthLineTooLong),
        ("*11\r\n".into(), guest, ProtocolError::UnauthenticatedCount),
        ("*1\r\n$16385\r\n".into(), guest, ProtocolError::UnauthenticatedLength),
    ] {
        let input = format!("*0\r\n*-1\r\n\r\nPING\n{input}");
        let earlier = vec![vec![b"PING".to_vec()]];
        assert_eq!(parse(input.as_bytes(), 4096, limits), (earlier, Some(expected)));
    }
}

#[test]
fn an_announced_size_holds_no_memory() {
    let mut parser = Parser::default();
    let mut input = &b"*2000000000\r\n$1000000\r\nabc"[..];
    parser.parse(&mut input, OPEN, &mut Requests::default(), 1).unwrap();
    assert_eq!(parser.buffered(), 3);
}

#[test]
fn doubles_are_spelled_as_in_redis() {
    for (value, text) in [
        (3.0, "3"),
        (-0.0, "-0"),
        (1.1, "1.1"),
        (0.001, "0.001"),
        (0.00000025, "2.5e-7"),
        (1e17, "100000000000000000"),
        (1e21, "1e+21"),
        (-1.5e300, "-1.5e+300"),
        (f64::NEG_INFINITY, "-inf"),
        (0.000001, "0.000001"),
        (12345.1234567, "1.23451234567e+4"),
        (-54.1311, "-54.1311"),
        (633.19135, "633.1913500000001"),
        (1.902864, "1.9028640000000001"),
        (-70.69904887552725, "-70.69904887552725"),
        (17841880388872081916.0, "17841880388872081000"),
        (5e-324, "5e-324"),
    ] {
        assert_eq!(str::from_utf8(DoubleText::new(value).as_bytes()), Ok(text));
    }
}

#[test]
fn attachments_keep_their_place_and_protocol() {
    let mut reply = Reply::default();
    reply.error("ERR two\r\nlines");
    let start = reply.mark();
    reply.chunk(b"+a\r\n".to_vec().into());
    reply.set_protocol(Protocol::Resp3);
    reply.stream(0, |reply: &mut Reply| {
        reply.null();
        Progress::Done
    });
    reply.set_protocol(Protocol::Resp2);
    reply.insert(start, |reply| reply.array(2));
    let end = reply.mark();
    reply.chunk(b"dropped".to_vec().into());
    reply.rewind(end);
    assert_eq!(flat(&mut reply), b"-ERR two  lines\r\n*2\r\n+a\r\n_\r\n");
}
