//! Finds structure in the data, so that nobody has to promise it.

use std::sync::Arc;

use super::Device;
use crate::graph::{Band, Core, Node, Op, Payload};
use crate::runtime::host::out_of_memory;
use crate::tensor::Call;
use crate::{Matrix, Real, Result, Structure};

/// What holds for every system so far.
struct Findings {
    band: Band,
    symmetric: bool,
    dominant: bool,
}

impl Device {
    /// Evaluates `a`, scans the whole batch, and gives the same matrix with the band widths, symmetry and
    /// diagonal dominance that hold for every system. A band is then stored as one.
    ///
    /// Symmetry must be exact, and NaN counts as a nonzero. Definiteness is not looked for.
    ///
    /// ```
    /// use fusemat::{Algorithm, Device, Matrix, Vector, ndarray::array};
    ///
    /// let device = Device::cpu();
    /// let a = device.detect_structure(&Matrix::new(array![[4.0, 1.0, 0.0], [2.0, 4.0, 1.0], [0.0, 2.0, 4.0]]))?;
    /// assert_eq!(device.plan(&a.solve(&Vector::ones(3)))?.algorithms(), [Algorithm::Thomas]);
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    pub fn detect_structure<T: Real>(&self, a: &Matrix<T>) -> Result<Matrix<T>> {
        // A permutation or a sparse matrix has a dense type, and would be kept in a form of its own.
        let spelled_out = match a.value().node()?.ty.core.is_dense() {
            true => Call::new("detect_structure", &[a.value()]).apply(Op::Densify).typed(),
            false => a.clone(),
        };
        let kept = self.compute(&spelled_out)?;
        let core = kept.value().node()?.ty.core;
        if core.stored() == 0 {
            return Ok(kept);
        }
        let square = core.rows == core.cols;
        let mut found = Findings { band: Band::diagonal(0), symmetric: square, dominant: square };
        for system in Device::entries::<T>(kept.value().node()?)?.chunks(core.stored()) {
            found.scan(core, system);
        }

        let banded =
            Structure::Banded { lower: found.band.low.unsigned_abs(), upper: found.band.high.unsigned_abs() };
        let structures = [
            (banded, true),
            (Structure::Symmetric, found.symmetric),
            (Structure::DiagonallyDominant, found.dominant),
        ];
        let holding = structures.into_iter().filter(|(_, holds)| *holds);
        let known = holding.fold(kept, |a, (structure, _)| a.assume(structure));
        if core.with_band(found.band).stored() < core.stored() { self.compute(&known) } else { Ok(known) }
    }

    /// The storage of a computed value, on the host.
    fn entries<T: Real>(computed: &Arc<Node>) -> Result<Vec<T>> {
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

impl Findings {
    fn scan<T: Real>(&mut self, core: Core, stored: &[T]) {
        let Band { low, high } = core.band;
        let at = |i: usize, j: usize| match j as isize - i as isize {
            diagonal if diagonal < low || diagonal > high => T::zero(),
            diagonal if core.is_compact() => stored[i * core.stored_cols() + (diagonal - low) as usize],
            _ => stored[i * core.cols + j],
        };
        let (mut rows, mut columns) = (vec![T::zero(); core.rows], vec![T::zero(); core.cols]);
        for (i, row) in rows.iter_mut().enumerate() {
            let band = i.saturating_add_signed(low)..i.saturating_add_signed(high + 1).min(core.cols);
            for j in band.filter(|j| *j != i && at(i, *j) != T::zero()) {
                self.band = self.band.hull(Band::diagonal(j as isize - i as isize));
                self.symmetric = self.symmetric && at(i, j) == at(j, i);
                *row += at(i, j).abs();
                columns[j] += at(i, j).abs();
            }
        }
        let dominates = |rests: &[T]| {
            rests.iter().enumerate().all(|(k, rest)| rest.is_finite() && at(k, k).abs() >= *rest)
        };
        self.dominant = self.dominant && (dominates(&rows) || dominates(&columns));
    }
}
