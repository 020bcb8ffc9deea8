//! The numbers that depend on the precision, in one table.

/// What a floating-point type can hold, and the scales that algorithms take from that.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The gap between 1 and the next larger number.
    pub epsilon: f64,
    /// The smallest positive normal number.
    pub min_positive: f64,
    /// The bits that hold the exponent.
    pub exponent_bits: u64,
    /// Between this and its reciprocal, 2³¹ squares can be summed as they are.
    pub square_edge: f64,
    /// This, or its reciprocal, brings every other number between those edges.
    pub square_scale: f64,
    /// The squares of smaller numbers count for nothing in a sum of squares that overflows.
    pub square_negligible: f64,
    /// As large as leaves room for a sum of all the entries of a matrix.
    pub sum_ceiling: f64,
    /// About two thirds of the range of exponents: one step reaches any number, and two mantissas multiply safely.
    pub radix: f64,
    /// Far more than 1/ε, while its square is still well in range.
    pub far: f64,
    /// The odd degree of a Padé approximant to eˣ, and the largest norm at which its error is below rounding.
    pub pade: (usize, f64),
}

const fn two_to(power: u64) -> f64 {
    f64::from_bits((1023 + power) << 52)
}

pub(super) const SINGLE: Limits = Limits {
    epsilon: f32::EPSILON as f64,
    min_positive: f32::MIN_POSITIVE as f64,
    exponent_bits: f32::INFINITY.to_bits() as u64,
    square_edge: two_to(40),
    square_scale: two_to(86),
    square_negligible: two_to(30),
    sum_ceiling: two_to(90),
    radix: two_to(84),
    far: two_to(40),
    pade: (5, 1.88),
};

pub(super) const DOUBLE: Limits = Limits {
    epsilon: f64::EPSILON,
    min_positive: f64::MIN_POSITIVE,
    exponent_bits: f64::INFINITY.to_bits(),
    square_edge: two_to(400),
    square_scale: two_to(600),
    square_negligible: two_to(400),
    sum_ceiling: two_to(980),
    radix: two_to(680),
    far: two_to(200),
    pade: (9, 2.09),
};
