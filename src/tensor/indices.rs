//! Indices: making them, and reading and adding at the positions that they name.

use super::{Call, Element, Number, Ring, Scalar, Tensor, Vector};
use crate::ErrorKind;
use crate::graph::{Binary, Extent, Iota, MAX_SIDE, Op, Type};

/// Up to this length, comparing with every entry in SIMD lanes beats a binary search.
const SHORT_SEARCH: usize = 16;

fn too_long<T: Element, const R: usize>(call: Call) -> Tensor<T, R> {
    call.mistake(ErrorKind::Limit, format!("an `i32` can count at most {MAX_SIDE} positions")).typed()
}

impl<T: Number> Scalar<T> {
    /// 0, 1, … along a batch axis of length `n`. They are never stored.
    #[track_caller]
    pub fn arange(n: usize) -> Self {
        let call = Call::new("arange", &[]);
        if n > MAX_SIDE {
            too_long(call)
        } else {
            call.apply(Op::arange(Extent::Fixed(n))).typed::<i32, 0>().cast()
        }
    }
}

/// Indexing along the last batch axis. An index that is negative or too large touches no memory, and fails as
/// [`OutOfRange`](crate::FailureKind::OutOfRange).
///
/// ```
/// use fusemat::{Scalar, ndarray::array};
///
/// let (table, index) = (Scalar::new(array![10.0, 20.0, 30.0]), Scalar::new(array![2, 0, 2]));
/// assert_eq!(table.take(&index).eval()?, array![30.0, 10.0, 30.0].into_dyn());
/// assert_eq!(table.scatter_add(&index, 4).eval()?, array![20.0, 0.0, 40.0, 0.0].into_dyn());
/// # Ok::<(), fusemat::Error>(())
/// ```
impl<T: Element, const R: usize> Tensor<T, R> {
    /// The systems that `index` picks along the last batch axis. The other batch axes broadcast with those of `index`.
    ///
    /// For a table `[B, N]` and a list `[B, K]` for each system, write `table.insert_batch_axis(1).take(&index)`.
    #[track_caller]
    pub fn take(&self, index: &Scalar<i32>) -> Self {
        let operands = [&self.value, &index.value];
        let call = Call::new("take", &operands);
        match self.value.batch().last() {
            Some(len) if len.typical() > MAX_SIDE => too_long(call),
            _ => call.step(Op::Take, &[&self.value.densified(call), &index.value]).typed(),
        }
    }
}

impl<T: Ring, const R: usize> Tensor<T, R> {
    /// Sums by index. `self` and `index` broadcast, and their last batch axis gives way to one of length `len`, whose
    /// position j sums the systems whose index is j. Bits repeat at any number of threads.
    ///
    /// An index that is out of range fails all `len` sums.
    #[track_caller]
    pub fn scatter_add(&self, index: &Scalar<i32>, len: usize) -> Self {
        let operands = [&self.value, &index.value];
        let call = Call::new("scatter_add", &operands);
        let Some(batch) = call.batch() else {
            return call.mistake(ErrorKind::Shape, "the batch axes do not broadcast").typed();
        };
        let [values, index] =
            [(&self.value, self.core()), (&index.value, index.core())].map(|(value, core)| {
                value.conformed(call, &Type { batch: batch.clone(), core: core.densified() })
            });
        let scatter = Op::Scatter { op: Binary::Add, len, parts: 1 };
        if len > MAX_SIDE { too_long(call) } else { call.step(scatter, &[&values, &index]).typed() }
    }
}

/// Searches.
///
/// ```
/// use fusemat::{Scalar, Vector, ndarray::array};
///
/// let v = Vector::new(array![1.0, 1.0, 4.0]);
/// assert_eq!((v.argmin().eval()?[[]], v.argmax().eval()?[[]]), (0, 2));
/// assert_eq!(v.searchsorted(&Scalar::new(array![1.0, 2.0, 9.0])).eval()?, array![0, 2, 3].into_dyn());
/// # Ok::<(), fusemat::Error>(())
/// ```
impl<T: Number> Vector<T> {
    /// The position of the smallest entry: the first on a tie, and the first NaN if there is one.
    #[track_caller]
    pub fn argmin(&self) -> Scalar<i32> {
        self.position_of("argmin", Binary::Min)
    }

    /// The position of the largest entry: the first on a tie, and the first NaN if there is one.
    #[track_caller]
    pub fn argmax(&self) -> Scalar<i32> {
        self.position_of("argmax", Binary::Max)
    }

    #[track_caller]
    fn position_of(&self, name: &'static str, op: Binary) -> Scalar<i32> {
        let positions: Vector<i32> =
            Call::new(name, &[]).apply(Op::Iota(Box::new(Iota::rows(self.len())))).typed();
        let is_extreme = self.reduce(name, op).eq(self) | self.ne(self);
        // Some entry is extreme, so the others may stand for the last. The planner then sees that it is in range.
        is_extreme
            .select(positions, Vector::<i32>::filled(name, self.len() as f64 - 1.0, self.len(), 1))
            .min()
    }

    /// The number of entries below `x`, for a rising vector. It takes time in proportion to the logarithm of its length.
    #[track_caller]
    pub fn searchsorted(&self, x: &Scalar<T>) -> Scalar<i32> {
        let operands = [&self.value, &x.value];
        let call = Call::new("searchsorted", &operands);
        if call.batch().is_none() {
            return call.mistake(ErrorKind::Shape, "the batch axes do not broadcast").typed();
        }
        if self.len() <= SHORT_SEARCH {
            return self.lt(x).cast::<i32>().sum();
        }
        // The answer lies in `first..=first + rest`.
        let number = |n: usize| Scalar::<i32>::filled("searchsorted", n as f64, 1, 1);
        let (entries, mut first, mut rest) = (self.to_elements(), number(0), self.len());
        while rest > 0 {
            let half = rest.div_ceil(2);
            let is_below = entries.take(&(&first + number(half - 1))).lt(x);
            first = is_below.select(&first + number(half), &first);
            rest -= half;
        }
        first
    }
}
