//! Finds structure in the data, so that nobody has to promise it.

use std::sync::Arc;

use num_complex::Complex;

use super::Device;
use crate::graph::{Band, Core, Node, Op, Payload};
use crate::runtime::host::out_of_memory;
use crate::tensor::periodic::{distance, has_corners};
use crate::tensor::{Call, Field, Nonzeros, Value};
use crate::{Matrix, Real, Result, Structure, Vector};

/// What holds for every system so far.
struct Findings {
    band: Band,
    /// The furthest that an entry is from the main diagonal, counting round the edge.
    reach: usize,
    hermitian: bool,
    dominant: bool,
}

impl Device {
    /// Evaluates `a`, scans the whole batch, and gives the same matrix with the band widths, symmetry and
    /// diagonal dominance that hold for every system. A band is then stored as one, even with periodic corners. A sparse matrix, even if it is
    /// transposed, scaled or added to a band or to another, stays sparse: the scan visits only its nonzeros, and
    /// a solve spreads them over the band.
    ///
    /// Symmetry, which for a complex matrix is that of `Structure::Hermitian`, must be exact, and NaN counts as a nonzero. Definiteness is not looked for.
    ///
    /// ```
    /// use fusemat::{Algorithm, Device, Matrix, Vector, ndarray::array};
    ///
    /// let device = Device::cpu();
    /// let a = device.detect_structure(&Matrix::new(array![[4.0, 1.0, 0.0], [2.0, 4.0, 1.0], [0.0, 2.0, 4.0]]))?;
    /// assert_eq!(device.plan(&a.solve(&Vector::ones(3)))?.algorithms(), [Algorithm::Thomas]);
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    pub fn detect_structure<T: Field>(&self, a: &Matrix<T>) -> Result<Matrix<T>> {
        let (node, operands) = (a.value().node()?, [a.value()]);
        let call = Call::new("detect_structure", &operands);
        match Nonzeros::of(call, node) {
            Some(nonzeros) => self.detect_in_sparse(call, nonzeros, node),
            None => self.detect_in_stored(call, a),
        }
    }

    fn detect_in_stored<T: Field>(&self, call: Call, a: &Matrix<T>) -> Result<Matrix<T>> {
        let kept: Matrix<T> = self.compute(&spelled_out(call, a.value()).typed())?;
        let core = kept.value().node()?.ty.core;
        if core.stored() == 0 {
            return Ok(kept);
        }
        let Band { low, high } = core.band;
        let row = |i: usize| i.saturating_add_signed(low)..i.saturating_add_signed(high + 1).min(core.cols);
        let mut found = Findings::new(core);
        for stored in Device::entries::<T>(kept.value().node()?)?.chunks(core.stored()) {
            let at = |i: usize, j: usize| match j as isize - i as isize {
                diagonal if diagonal < low || diagonal > high => Complex::default(),
                diagonal if core.is_compact() => {
                    stored[i * core.stored_cols() + (diagonal - low) as usize].as_complex()
                }
                _ => stored[i * core.cols + j].as_complex(),
            };
            found.scan(core, (0..core.rows).flat_map(|i| row(i).map(move |j| (i, j))), at);
        }
        if has_corners(core, found.band, found.reach) {
            return self.keep_periodic(&kept, &found, kept.value().node()?);
        }
        let (lower, upper) = (found.band.low.unsigned_abs(), found.band.high.unsigned_abs());
        let known = found.attach(kept.assume(Structure::Banded { lower, upper }));
        if core.with_band(found.band).stored() < core.stored() { self.compute(&known) } else { Ok(known) }
    }

    fn detect_in_sparse<T: Field>(&self, call: Call, listed: Nonzeros, node: &Node) -> Result<Matrix<T>> {
        let core = node.ty.core;
        let values: Vector<T> = self.compute(&spelled_out(call, &listed.values).typed())?;
        let positions = &listed.positions;
        let mut order: Vec<usize> = (0..positions.len()).collect();
        order.sort_by_key(|k| positions[*k]);
        let runs = || order.chunk_by(|a, b| positions[*a] == positions[*b]);
        let distinct: Vec<(usize, usize)> =
            runs().map(|run| positions[run[0]]).map(|(i, j)| (i as usize, j as usize)).collect();

        let mut found = Findings::new(core);
        for stored in Device::entries::<T>(values.value().node()?)?.chunks(positions.len().max(1)) {
            let sums: Vec<Complex<_>> =
                runs().map(|run| run.iter().map(|k| stored[*k].as_complex()).sum()).collect();
            let at = |i, j| distinct.binary_search(&(i, j)).map_or(Complex::default(), |k| sums[k]);
            found.scan(core, distinct.iter().copied(), at);
        }
        let inside = Nonzeros { values: values.value().clone(), ..listed }.within(call, found.band);
        let a = inside.into_matrix(call, core.densified().with_band(found.band)).typed();
        if has_corners(core, found.band, found.reach) {
            return self.keep_periodic(&a, &found, node);
        }
        let (a, promised) = (found.attach(a), node.facts.vouched().is_definite());
        self.compute(&if promised { a.assume(Structure::PositiveDefinite) } else { a })
    }

    /// A band with corners, as the sum of its stored diagonals, with any definiteness that was promised of `given`.
    fn keep_periodic<T: Field>(&self, a: &Matrix<T>, found: &Findings, given: &Node) -> Result<Matrix<T>> {
        let offsets = (found.band.low..=found.band.high).filter(|d| distance(*d, a.nrows()) <= found.reach);
        let diagonals: Vec<Vector<T>> =
            self.compute(&offsets.clone().map(|d| a.diagonal(d)).collect::<Vec<_>>())?;
        let terms = diagonals.iter().zip(offsets).map(|(diagonal, d)| Matrix::from_diagonal(diagonal, d));
        let sum = found.attach(terms.reduce(|sum, term| sum + term).expect("there is a main diagonal"));
        Ok(if given.facts.vouched().is_definite() { sum.assume(Structure::PositiveDefinite) } else { sum })
    }

    /// The storage of a computed value, on the host.
    fn entries<T: Field>(computed: &Arc<Node>) -> Result<Vec<T>> {
        let node = if computed.op == Op::Fail { &computed.operands[0] } else { computed };
        let Payload::Leaf(leaf) = &node.payload else { unreachable!("a computed value is stored") };
        let data = leaf.original().expect("a computed value has data");

        let (mut entries, count) = (Vec::<T>::new(), data.len() / size_of::<T>());
        entries.try_reserve_exact(count).map_err(|_| out_of_memory(data.len()))?;
        // SAFETY: the spare capacity has room for these bytes, `read` writes them all, and any bits are a float.
        unsafe {
            data.read(std::slice::from_raw_parts_mut(entries.as_mut_ptr().cast(), count * size_of::<T>()))?;
            entries.set_len(count);
        }
        Ok(entries)
    }
}

/// The same value, under an operation that stops `compute` from keeping it in a form of its own.
fn spelled_out(call: Call, value: &Value) -> Value {
    call.step(Op::Broadcast(value.batch().into()), &[value])
}

impl Findings {
    fn new(core: Core) -> Findings {
        let square = core.rows == core.cols;
        Findings { band: Band::diagonal(0), reach: 0, hermitian: square, dominant: square }
    }

    /// Takes in a system, which is zero but for the distinct `positions`.
    fn scan<T: Real>(
        &mut self,
        core: Core,
        positions: impl Iterator<Item = (usize, usize)>,
        at: impl Fn(usize, usize) -> Complex<T>,
    ) {
        let (mut rows, mut columns) = (vec![T::zero(); core.rows], vec![T::zero(); core.cols]);
        let modulus = |z: Complex<T>| if z.im == T::zero() { z.re.abs() } else { z.norm() };
        for (i, j, entry) in positions.map(|(i, j)| (i, j, at(i, j))) {
            self.hermitian = self.hermitian && (i != j || entry.im == T::zero());
            if i != j && entry != Complex::default() {
                self.band = self.band.hull(Band::diagonal(j as isize - i as isize));
                self.reach = self.reach.max(distance(j as isize - i as isize, core.rows.max(core.cols)));
                self.hermitian = self.hermitian && entry == at(j, i).conj();
                rows[i] += modulus(entry);
                columns[j] += modulus(entry);
            }
        }
        let dominates = |rests: &[T]| {
            rests.iter().enumerate().all(|(k, rest)| rest.is_finite() && modulus(at(k, k)) >= *rest)
        };
        self.dominant = self.dominant && (dominates(&rows) || dominates(&columns));
    }

    /// The matrix with the symmetry and dominance that were found.
    fn attach<T: Field>(&self, a: Matrix<T>) -> Matrix<T> {
        let structures =
            [(Structure::Hermitian, self.hermitian), (Structure::DiagonallyDominant, self.dominant)];
        structures.into_iter().filter(|(_, holds)| *holds).fold(a, |a, (structure, _)| a.assume(structure))
    }
}
