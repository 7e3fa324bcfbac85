//! The two 8-bit float formats of the OCP specification, converted without saturation as TOSA demands.

#[derive(Clone, Copy)]
pub(crate) struct Format {
    fraction_bits: i32,
    bias: i32,
    /// Code of the largest finite value.
    largest: u8,
    has_infinity: bool,
}

pub(crate) const E4M3: Format = Format { fraction_bits: 3, bias: 7, largest: 0x7e, has_infinity: false };
pub(crate) const E5M2: Format = Format { fraction_bits: 2, bias: 15, largest: 0x7b, has_infinity: true };

const SIGN: u8 = 0x80;
const NAN: u8 = 0x7f;

impl Format {
    pub(crate) fn decode(self, code: u8) -> f64 {
        let magnitude = code & !SIGN;
        let value = if magnitude <= self.largest {
            let exponent = i32::from(magnitude >> self.fraction_bits).max(1);
            let significand = i32::from(magnitude) - ((exponent - 1) << self.fraction_bits);
            f64::from(significand) * 2f64.powi(exponent - self.bias - self.fraction_bits)
        } else if self.has_infinity && magnitude == self.largest + 1 {
            f64::INFINITY
        } else {
            f64::NAN
        };
        if code & SIGN == 0 { value } else { -value }
    }

    /// Rounds to nearest, ties to even. Overflow gives the code after the largest: infinity, or else NaN.
    pub(crate) fn encode(self, value: f64) -> u8 {
        if value.is_nan() {
            return NAN;
        }
        let magnitude = value.abs().min(1e6);
        let exponent = ((magnitude.to_bits() >> 52) as i32 - 1023 + self.bias).max(1);
        let significand = (magnitude * 2f64.powi(self.bias + self.fraction_bits - exponent)).round_ties_even();
        let code = ((exponent - 1) << self.fraction_bits) + significand as i32;
        code.min(i32::from(self.largest) + 1) as u8 | if value.is_sign_negative() { SIGN } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_survives_a_round_trip() {
        for format in [E4M3, E5M2] {
            for code in (0..=255).filter(|&code| !format.decode(code).is_nan()) {
                assert_eq!(format.encode(format.decode(code)), code);
            }
        }
    }

    #[test]
    fn limits_and_ties() {
        let round = |format: Format, value| format.decode(format.encode(value));
        assert_eq!(round(E4M3, 464.0), 448.0);
        assert!(round(E4M3, 465.0).is_nan());
        assert_eq!(round(E4M3, 17.0), 16.0);
        assert_eq!(round(E4M3, 19.0), 20.0);
        assert_eq!(round(E4M3, 0.0011), 2f64.powi(-9));
        assert_eq!(round(E5M2, 61439.0), 57344.0);
        assert_eq!(round(E5M2, -61440.0), f64::NEG_INFINITY);
    }
}
