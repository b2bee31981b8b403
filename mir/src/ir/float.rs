//! Half-precision numbers, which Rust lacks.

/// The nearest half, ties to even.
pub(super) fn half_from_f64(number: f64) -> u16 {
    let sign = u16::from(number.is_sign_negative()) << 15;
    if number.is_nan() {
        return sign | 0x7e00;
    }
    let exponent = ((number.to_bits() >> 52 & 0x7ff) as i32 - 1023).clamp(-14, 16);
    let steps = (number.abs() * 2f64.powi(10 - exponent)).round_ties_even().min(2048.0) as u32;
    sign | ((exponent + 14) as u32 * 1024 + steps).min(0x7c00) as u16
}

pub(super) fn half_to_f64(bits: u16) -> f64 {
    let (exponent, fraction) = (i32::from(bits >> 10 & 31), f64::from(bits & 1023));
    let magnitude = match exponent {
        0 => fraction * 2f64.powi(-24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => (fraction + 1024.0) * 2f64.powi(exponent - 25),
    };
    if bits >> 15 == 0 { magnitude } else { -magnitude }
}
