//! Requests parse alike however their bytes are split.

use resp::{Limits, Parser, ProtocolError, Requests};

use crate::Target;

pub const TARGET: Target = Target { check, seeds };

fn check(input: &[u8]) {
    let &[mode, piece, ref wire @ ..] = input else { return };
    // Repeating the last byte reaches large arguments and long lines from a short input.
    let repeats = usize::from((mode >> 2).saturating_sub(60)).pow(3) * 4_400;
    let padding = wire.last().map_or(Vec::new(), |&last| vec![last; repeats]);
    let wire = [wire, &padding, b"\r\n"].concat();
    let piece = (usize::from(piece) + 1) * (1 + padding.len() / 1_000);
    assert!(parse(&wire, mode, usize::MAX) == parse(&wire, mode, piece));
}

fn parse(wire: &[u8], mode: u8, piece: usize) -> (Vec<Vec<Vec<u8>>>, Option<ProtocolError>) {
    let limits = Limits { argument_length: 1 << 20, authenticated: mode & 1 == 0 };
    let mut parser = if mode & 2 == 0 { Parser::default() } else { Parser::strict() };
    let mut out = Requests::default();
    let error = wire.chunks(piece).find_map(|mut piece| {
        if let Some((mut buffer, room)) = parser.lend() {
            buffer.extend_from_slice(piece.split_off(..room.min(piece.len())).unwrap());
            parser.take_back(buffer);
        }
        parser.parse(&mut piece, limits, &mut out, usize::MAX).err()
    });
    (
        (0..out.len()).map(|index| out.get(index).iter().map(<[u8]>::to_vec).collect()).collect(),
        error,
    )
}

fn seeds() -> Vec<Vec<u8>> {
    let seeds: [&[u8]; 4] = [
        b"\0\x03*2\r\n$3\r\nGET\r\n$1\r\nk\r\n*1\r\n$4\r\nPING\r\n",
        b"\0\0SET \"a\\x00\\n\" 'b\\'c' d\r\n\r\n*0\r\n",
        b"\xf4\x10*1\r\n$4401\r\nx",
        b"\xfc\x10*2\r\n$1\r\nk\r\n$118801\r\nx",
    ];
    seeds.map(Vec::from).into()
}
