//! What is known of a value beyond its type. A fact is proved or promised, never guessed.
//!
//! Facts are about exact arithmetic, and hold of computed values to rounding. Band widths are part of the type.
//! What follows from the operands' facts alone is inferred here, as nodes are built; what needs two operands to be
//! the same value, as in AᵀA, is proved by the rewriter's lemmas.
//!
//! Of a real matrix, Hermitian means symmetric and unitary means orthogonal. A complex number with a known sign is real,
//! and so is a Hermitian scalar. That a complex matrix equals its plain transpose is of no use, and is not kept.

mod constants;
mod infer;
mod promise;
mod signs;

pub use promise::Structure;
use signs::Signs;

use super::Ty;

/// What holds for every system of a value. The default knows nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Facts {
    /// The signs of the entries, known zeros among them.
    entries: Signs,
    /// The signs of the eigenvalues. Anything is known of them only if the matrix is Hermitian.
    spectrum: Signs,
    hermitian: bool,
    dominant: bool,
    /// Square, with orthonormal columns.
    orthogonal: bool,
    permutation: bool,
    /// Whether definiteness rests on a promise about this very matrix.
    vouched: bool,
    /// The constant zero. A product with zero is not, as it may be NaN.
    zero: bool,
}

impl Facts {
    /// What the value of a constant proves.
    pub fn of_constant(value: f64) -> Facts {
        let signs = Signs::of(value);
        Facts { entries: signs, spectrum: signs, hermitian: true, zero: value == 0.0, ..Facts::default() }
    }

    /// What a promise says, beside its band.
    pub fn promised(structure: Structure) -> Facts {
        let definite = structure == Structure::PositiveDefinite;
        Facts {
            hermitian: structure.mirrors(),
            spectrum: if definite { Signs::POSITIVE } else { Signs::default() },
            vouched: definite,
            dominant: structure == Structure::DiagonallyDominant,
            ..Facts::default()
        }
    }

    /// The facts, with definiteness only if it was promised.
    pub fn vouched(self) -> Facts {
        if self.vouched { self } else { Facts { spectrum: Signs::default(), ..self } }
    }

    /// The facts of XᴴX.
    pub fn of_gram() -> Facts {
        Facts { hermitian: true, spectrum: Signs::NONNEGATIVE, ..Facts::default() }
    }

    /// The facts of this matrix times a scalar with the facts `scale`, or divided by one that is not zero.
    pub fn times(self, scale: Facts, ty: Ty) -> Facts {
        let facts = infer::scaled(self, scale.entries);
        let is_real = !ty.is_complex() || scale.hermitian;
        if is_real { facts } else { Facts { hermitian: false, spectrum: Signs::default(), ..facts } }
    }

    /// The facts of the entries' squares.
    pub fn of_square(self) -> Facts {
        Facts { entries: self.entries.abs(), ..Facts::default() }
    }

    /// The facts of XᴴMX, if these are those of M. X may be of any rank.
    pub fn congruent(self) -> Facts {
        Facts { hermitian: self.hermitian, spectrum: self.spectrum.or_zero(), ..Facts::default() }
    }

    /// All that is known of a value of which both hold.
    pub fn and(self, other: Facts) -> Facts {
        Facts {
            entries: self.entries.both(other.entries),
            spectrum: self.spectrum.both(other.spectrum),
            hermitian: self.hermitian || other.hermitian,
            dominant: self.dominant || other.dominant,
            orthogonal: self.orthogonal || other.orthogonal,
            permutation: self.permutation || other.permutation,
            vouched: self.vouched || other.vouched,
            zero: self.zero || other.zero,
        }
    }

    pub fn is_hermitian(self) -> bool {
        self.hermitian
    }

    /// Whether the matrix is Hermitian and positive definite.
    pub fn is_definite(self) -> bool {
        self.spectrum.within(Signs::POSITIVE)
    }

    /// Whether the matrix is Hermitian, with no negative eigenvalue.
    pub fn is_semidefinite(self) -> bool {
        self.spectrum.within(Signs::NONNEGATIVE)
    }

    pub fn is_dominant(self) -> bool {
        self.dominant
    }

    /// Whether the adjoint is the inverse.
    pub fn is_orthogonal(self) -> bool {
        self.orthogonal
    }

    pub fn is_permutation(self) -> bool {
        self.permutation
    }

    /// Each fact that holds, in words.
    pub fn words(self, ty: Ty) -> Vec<&'static str> {
        let [hermitian, unitary] =
            if ty.is_complex() { ["Hermitian", "unitary"] } else { ["symmetric", "orthogonal"] };
        let negated = Facts { entries: -self.entries, spectrum: -self.spectrum, ..self };
        let scales: [&[(bool, &str)]; 4] = [
            &[
                (self.is_definite(), "positive definite"),
                (self.is_semidefinite(), "positive semidefinite"),
                (negated.is_definite(), "negative definite"),
                (negated.is_semidefinite(), "negative semidefinite"),
                (self.hermitian, hermitian),
            ],
            &[(self.dominant, "diagonally dominant")],
            &[(self.permutation, "a permutation"), (self.orthogonal, unitary)],
            &[
                (self.entries.within(Signs::POSITIVE), "positive"),
                (self.entries.within(Signs::NONNEGATIVE), "nonnegative"),
                (negated.entries.within(Signs::POSITIVE), "negative"),
                (negated.entries.within(Signs::NONNEGATIVE), "nonpositive"),
            ],
        ];
        let strongest = |scale: &[(bool, &'static str)]| Some(scale.iter().find(|(holds, _)| *holds)?.1);
        scales.into_iter().filter_map(strongest).collect()
    }
}
