//! Controls for `vdelta` and `vrdelta`, which move bytes through seven stages of exchanges.

/// The control under which byte `to` of the result of `vdelta` is byte `source(to)` of the input, if its network can
/// do that. `None` from `source` means any byte. It spreads bytes out.
pub fn delta_control(source: impl Fn(usize) -> Option<usize>) -> Option<[u8; 128]> {
    route(source, [1, 2, 4, 8, 16, 32, 64])
}

/// The same for `vrdelta`, which closes bytes up.
pub fn delta_control_reversed(source: impl Fn(usize) -> Option<usize>) -> Option<[u8; 128]> {
    route(source, [64, 32, 16, 8, 4, 2, 1])
}

/// `stages` are the distances of the exchanges, from the last to the first.
fn route(source: impl Fn(usize) -> Option<usize>, stages: [u8; 7]) -> Option<[u8; 128]> {
    let (mut control, mut decided) = ([0u8; 128], [0u8; 128]);
    for to in 0..128 {
        let Some(from) = source(to) else { continue };
        let mut place = to;
        for stage in stages {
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
