//! Controls for `vdelta`, which moves bytes through seven stages of exchanges, the farthest first.

/// The control under which byte `to` of the result is byte `source(to)` of the input, if the network can do that.
/// `None` from `source` means any byte.
pub fn delta_control(source: impl Fn(usize) -> Option<usize>) -> Option<[u8; 128]> {
    let (mut control, mut decided) = ([0u8; 128], [0u8; 128]);
    for to in 0..128 {
        let Some(from) = source(to) else { continue };
        let mut place = to;
        for stage in (0..7).map(|bit| 1u8 << bit) {
            let exchange = (place ^ from) as u8 & stage;
            if decided[place] & stage != 0 && control[place] & stage != exchange {
                return None;
            }
            decided[place] |= stage;
            control[place] |= exchange;
            place ^= usize::from(exchange);
        }
    }
    Some(control)
}
