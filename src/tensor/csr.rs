//! Sparse matrices, as users give them.

use std::sync::Arc;

use super::sparse::assemble;
use super::{Call, Field, Matrix, Nonzeros, Value, Vector};
use crate::ErrorKind;
use crate::graph::{Band, Node, Op};

fn validate(
    rows: usize,
    cols: usize,
    indptr: &[usize],
    indices: &[usize],
    values: usize,
) -> Result<(), String> {
    let count = indices.len();
    if indptr.len().checked_sub(1) != Some(rows) {
        Err(format!("`indptr` has {} entries, and {rows} rows need one more than that many", indptr.len()))
    } else if let Some(row) = indptr.windows(2).position(|pair| pair[0] > pair[1]) {
        Err(format!("`indptr` falls from {} to {} at row {row}", indptr[row], indptr[row + 1]))
    } else if (indptr[0], indptr[rows]) != (0, count) {
        Err(format!(
            "`indptr` runs from {} to {}, not from 0 to the {count} entries of `indices`",
            indptr[0], indptr[rows]
        ))
    } else if let Some(at) = indices.iter().position(|column| *column >= cols) {
        Err(format!("`indices[{at}]` is {}, which is out of range for {cols} columns", indices[at]))
    } else if values != count {
        Err(format!("there are {values} values for the {count} entries of `indices`"))
    } else {
        Ok(())
    }
}

/// The same matrix, in which each product visits a position once however often the pattern names it.
fn merged(call: Call, sparse: Value) -> Value {
    let Some((node, all)) = sparse.node().ok().and_then(|node| Some((node, Nonzeros::of(call, node)?)))
    else {
        return sparse;
    };
    let (count, merged) = (all.positions.len(), all.merged(call));
    if merged.positions.len() == count {
        return sparse;
    }
    let (rows, cols) = (node.ty.core.rows, node.ty.core.cols);
    let matrix = merged.into_matrix(call, node.ty.core);
    let op = Op::Sparse { rows, cols, band: Band::FULL, is_merged: true };
    matrix.node().map_or(matrix.clone(), |node| with_first(call, op, node, &node.operands[0].clone().into()))
}

/// `op` of `first` and of a node's other operands.
fn with_first(call: Call, op: Op, node: &Node, first: &Value) -> Value {
    let rest: Vec<Value> = node.operands[1..].iter().cloned().map(Value::from).collect();
    call.step(op, &[first].into_iter().chain(&rest).collect::<Vec<_>>())
}

impl<T: Field> Matrix<T> {
    /// A batch of sparse matrices with one pattern, in compressed sparse row form.
    ///
    /// Row `i` has `values[k]` in column `indices[k]` for each `k` in `indptr[i]..indptr[i + 1]`. Columns may come
    /// in any order, and repeated ones add up. Time and memory follow the nonzeros through products, sums, scales,
    /// transposes, blocks, slices, reductions and the functions that keep a zero. A direct solve makes the matrix
    /// dense, or a band if [`Device::detect_structure`](crate::Device::detect_structure) has found one, and the plan
    /// then says so.
    ///
    /// ```
    /// use fusemat::{Matrix, Vector, ndarray::array};
    ///
    /// let a = Matrix::csr(2, 3, &[0, 2, 3], &[0, 2, 1], &Vector::new(array![1.0, 2.0, 3.0]));
    /// assert_eq!(a.eval()?, array![[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]].into_dyn());
    /// assert_eq!(a.t().dot(&Vector::ones(2)).eval()?, array![1.0, 3.0, 2.0].into_dyn());
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    #[track_caller]
    pub fn csr(rows: usize, cols: usize, indptr: &[usize], indices: &[usize], values: &Vector<T>) -> Self {
        let operands = [&values.value];
        let call = Call::new("csr", &operands);
        let row = |i: usize| indices[indptr[i]..indptr[i + 1]].iter().map(move |j| (i, *j));
        match validate(rows, cols, indptr, indices, values.len()) {
            Ok(()) => {
                let sparse = assemble(call, (rows, cols, Band::FULL), (0..rows).flat_map(row), &values.value);
                if (0..rows).all(|i| row(i).is_sorted_by(|a, b| a < b)) {
                    sparse
                } else {
                    merged(call, sparse)
                }
            }
            Err(fault) => call.mistake(ErrorKind::Shape, fault),
        }
        .typed()
    }

    /// The pattern of a matrix that [`csr`](Self::csr) made, with other values in the same order. It costs nothing.
    #[track_caller]
    pub fn with_values(&self, values: &Vector<T>) -> Self {
        let operands = [&self.value, &values.value];
        let call = Call::new("with_values", &operands);
        let unnamed = |node: &'_ Arc<Node>| {
            std::iter::successors(Some(node), |node| node.operands.first())
                .find(|node| node.op != Op::Named)
                .cloned()
        };
        let Some(node) = self.value.node().ok().and_then(unnamed) else { return self.clone() };
        let adder = match node.op {
            Op::Sparse { is_merged: false, .. } => None,
            Op::Sparse { .. } if node.operands[0].op == Op::Product => Some(&node.operands[0].operands[0]),
            _ => return call.mistake(ErrorKind::Argument, "the matrix is not one that `csr` made").typed(),
        };
        let count = adder.map_or(node.operands[0].ty.core.rows, |adder| adder.ty.core.cols);
        if count != values.len() {
            return call.mistake(ErrorKind::Shape, format!("the pattern has {count} entries")).typed();
        }
        let sums = adder.map(|adder| call.step(Op::Product, &[&adder.clone().into(), &values.value]));
        with_first(call, node.op.clone(), &node, sums.as_ref().unwrap_or(&values.value)).typed()
    }
}
