//! The rows of the table: their sizes, their data, the formula as a user writes it, and the check of an answer.

use std::fmt;

use fastrand::Rng;
use fusemat::ndarray::{Array3, Axis};
use fusemat::{Matrix, Scalar, Structure, Vector, krylov};

use crate::problem::{
    BICG_STEPS, BICG_TOLERANCE, Batch, Dense, Pattern, RIDGE_SHIFT, STEP_LENGTH, signed_logarithm,
};
use crate::vendor::{Peer, dense, sparse, vectors};

/// More than any GPU's cache holds.
pub const INPUT_BYTES: usize = 256 << 20;
/// About this much of a batch is drawn at random, and repeats to fill it.
const DISTINCT_BYTES: usize = 16 << 20;
/// Odd, so that the last block is ragged.
const REHEARSAL_SYSTEMS: usize = 37;
const LU_SYSTEMS: usize = 4096;

/// Rows that differ only in size.
pub struct Family {
    pub name: &'static str,
    /// m and n, with 0 for an m that is not used.
    pub sizes: &'static [(usize, usize)],
    rehearsal: (usize, usize),
    /// The entries that one system must read, and write.
    entries: fn(usize, usize) -> (usize, usize),
    /// One system's inputs.
    draw: fn(&mut Rng, usize, usize) -> Vec<Dense>,
    pub formula: fn(&[Batch]) -> Vec<Matrix<f64>>,
    /// The relative error of one system's outputs, given its inputs.
    pub error: fn(&[Dense], &[Dense]) -> f64,
    pub peers: &'static [(&'static str, Peer)],
}

pub const FAMILIES: &[Family] = &[
    Family {
        name: "solve",
        sizes: &[(0, 4), (0, 8), (0, 16), (0, 32), (0, 64)],
        rehearsal: (0, 4),
        entries: |_, n| (n * n + n, n),
        draw: |rng, _, n| vec![random(rng, n, n), random(rng, n, 1)],
        formula: |x| vec![matrix(&x[0]).inv().dot(&vector(&x[1])).as_column()],
        error: |x, y| (&x[0] * &y[0] - &x[1]).norm() / (x[0].norm() * y[0].norm()),
        peers: &[("cuBLAS getrfBatched + getrsBatched", dense::solve)],
    },
    Family {
        name: "cholesky",
        sizes: &[(0, 16), (0, 32), (0, 64)],
        rehearsal: (0, 16),
        entries: |_, n| (n * (n + 1) / 2, n * (n + 1) / 2),
        draw: |rng, _, n| vec![definite(rng, n)],
        formula: |x| vec![matrix(&x[0]).cholesky()],
        error: |x, y| distance(&(y[0].lower_triangle() * y[0].transpose()), &x[0]),
        peers: &[("cuSOLVER potrfBatched", dense::cholesky)],
    },
    Family {
        name: "lu",
        sizes: &[(0, 256), (0, 512)],
        rehearsal: (0, 12),
        entries: |_, n| (n * n, n * n),
        draw: |rng, _, n| vec![random(rng, n, n)],
        // This leaves one packed matrix and its pivots, as the peers do. `lu` would also write out P, L and U.
        formula: |x| <[_; 2]>::from(matrix(&x[0]).slogdet()).iter().map(entry).collect(),
        error: |x, y| {
            let lu = x[0].clone().lu();
            let (sign, log) = signed_logarithm(lu.p().determinant(), &lu.u());
            (y[0][0] - sign).abs() + (y[1][0] - log).abs() / log.abs().max(1.0)
        },
        peers: &[("cuBLAS getrfBatched", dense::lu)],
    },
    Family {
        name: "ridge",
        sizes: &[(32, 8)],
        rehearsal: (32, 8),
        entries: |m, n| (m * n + m, n),
        draw: |rng, m, n| vec![random(rng, m, n), random(rng, m, 1)],
        formula: |x| {
            let (a, b) = (matrix(&x[0]), vector(&x[1]));
            let gram = a.t().dot(&a) + Matrix::eye(a.ncols()) * RIDGE_SHIFT;
            vec![gram.inv().dot(&a.t()).dot(&b).as_column()]
        },
        error: |x, y| distance(&(x[0].tr_mul(&x[0]) * &y[0] + &y[0] * RIDGE_SHIFT), &x[0].tr_mul(&x[1])),
        peers: &[("cuBLAS sequence", dense::ridge)],
    },
    Family {
        name: "kalman",
        sizes: &[(4, 8)],
        rehearsal: (4, 8),
        entries: |m, n| (n * n + m * n + m * m + n + m, n + n * n),
        draw: |rng, m, n| {
            vec![definite(rng, n), random(rng, m, n), definite(rng, m), random(rng, n, 1), random(rng, m, 1)]
        },
        formula: |inputs| {
            let [p, r] = [0, 2].map(|k| matrix(&inputs[k]).assume(Structure::PositiveDefinite));
            let (h, x, z) = (matrix(&inputs[1]), vector(&inputs[3]), vector(&inputs[4]));
            let k = p.dot(&h.t()).dot(&(h.dot(&p).dot(&h.t()) + r).inv());
            vec![(&x + k.dot(&(z - h.dot(&x)))).as_column(), (Matrix::eye(p.nrows()) - k.dot(&h)).dot(&p)]
        },
        error: |inputs, y| {
            let [p, h, r, x, z] = inputs else { unreachable!("five are drawn") };
            let k = p * h.transpose() * (h * p * h.transpose() + r).try_inverse().expect("it is definite");
            distance(&y[0], &(x + &k * (z - h * x))) + distance(&y[1], &(p - k * h * p))
        },
        peers: &[("cuBLAS sequence", dense::kalman)],
    },
    TRIDIAGONAL,
    INTERLEAVED,
    Family {
        name: "blas1",
        sizes: &[(0, 1 << 23)],
        rehearsal: (0, 1000),
        entries: |_, n| (4 * n, 2 * n),
        draw: |rng, _, n| (0..4).map(|_| random(rng, n, 1)).collect(),
        formula: |inputs| {
            let [x, p, r, q] = [0, 1, 2, 3].map(|k| vector(&inputs[k]));
            let r = r - q * STEP_LENGTH;
            vec![(x + p * STEP_LENGTH).as_column(), r.as_column(), entry(&r.dot(&r))]
        },
        error: |x, y| {
            let r = &x[2] - &x[3] * STEP_LENGTH;
            distance(&y[0], &(&x[0] + &x[1] * STEP_LENGTH))
                + distance(&y[1], &r)
                + distance(&y[2], &r.tr_mul(&r))
        },
        peers: &[("cuBLAS axpy + axpy + dot", vectors::chain)],
    },
    Family {
        name: "nrm2",
        sizes: &[(0, 1_000), (0, 10_000), (0, 100_000), (0, 1_000_000), (0, 10_000_000), (0, 100_000_000)],
        rehearsal: (0, 1000),
        entries: |_, n| (n, 1),
        draw: |rng, _, n| vec![random(rng, n, 1)],
        formula: |x| vec![entry(&vector(&x[0]).norm())],
        error: |x, y| (y[0][0] / x[0].norm() - 1.0).abs(),
        peers: &[("cuBLAS nrm2 for each system", vectors::nrm2)],
    },
    Family {
        name: "gemv",
        sizes: &[
            (1_000_000, 4),
            (100_000, 40),
            (10_000, 400),
            (2000, 2000),
            (400, 10_000),
            (40, 100_000),
            (4, 1_000_000),
        ],
        rehearsal: (300, 4),
        entries: |m, n| (m * n + n, m),
        draw: |rng, m, n| vec![random(rng, m, n), random(rng, n, 1)],
        formula: |x| vec![matrix(&x[0]).dot(&vector(&x[1])).as_column()],
        error: |x, y| distance(&y[0], &(&x[0] * &x[1])),
        peers: &[
            ("cuBLAS gemv for each system", vectors::gemv),
            ("cuBLAS gemvStridedBatched", vectors::gemv_batched),
        ],
    },
    Family {
        name: "bicg",
        sizes: &[(2400, 2400)],
        rehearsal: (20, 20),
        // The least that any solver moves. The traffic of the steps is not counted.
        entries: |m, n| (6 * m * n, m * n),
        draw: |rng, side, _| {
            let Pattern { starts, columns } = Pattern::grid(side);
            let places = (0..side * side)
                .flat_map(|row| columns[starts[row]..starts[row + 1]].iter().map(move |col| (row, *col)));
            let values =
                places.map(|(row, col)| if row == col { 5.0 } else { -0.8 - 0.2 * rng.f64() }).collect();
            vec![Dense::from_vec(columns.len(), 1, values), random(rng, side * side, 1)]
        },
        formula: |x| {
            let b = vector(&x[1]);
            let Pattern { starts, columns } = Pattern::grid(b.len().isqrt());
            let a = Matrix::csr(b.len(), b.len(), &starts, &columns, &vector(&x[0]));
            let settings = krylov::Settings::new().tolerance(BICG_TOLERANCE).max_iterations(BICG_STEPS);
            vec![krylov::bicg(&a, &b, &settings).x.as_column()]
        },
        error: |x, y| {
            let Pattern { starts, columns } = Pattern::grid(x[1].len().isqrt());
            let product =
                |row: usize, _| (starts[row]..starts[row + 1]).map(|k| x[0][k] * y[0][columns[k]]).sum();
            distance(&Dense::from_fn(x[1].len(), 1, product), &x[1])
        },
        peers: &[("cuBLAS + cuSPARSE", sparse::bicg)],
    },
    Family {
        name: "eigh",
        sizes: &[(0, 3), (0, 8), (0, 32)],
        rehearsal: (0, 3),
        entries: |_, n| (n * (n + 1) / 2, n * n + n),
        draw: |rng, _, n| vec![definite(rng, n)],
        formula: |x| {
            let (w, v) = matrix(&x[0]).eigh();
            vec![w.as_column(), v]
        },
        error: |x, y| spectral_error(&x[0], &y[1], &y[0], &y[1].transpose()),
        peers: &[("cuSOLVER syevjBatched", dense::eigh)],
    },
    Family {
        name: "svd",
        sizes: &[(0, 3), (0, 8), (0, 32)],
        rehearsal: (0, 3),
        entries: |_, n| (n * n, 2 * n * n + n),
        draw: |rng, _, n| vec![random(rng, n, n)],
        formula: |x| {
            let (u, s, vt) = matrix(&x[0]).svd();
            vec![u, s.as_column(), vt]
        },
        error: |x, y| spectral_error(&x[0], &y[0], &y[1], &y[2]),
        peers: &[("cuSOLVER gesvdjBatched", dense::svd)],
    },
    Family {
        name: "expm",
        sizes: &[(0, 8)],
        rehearsal: (0, 3),
        entries: |_, n| (n * n, n * n),
        draw: |rng, _, n| vec![random(rng, n, n)],
        formula: |x| vec![matrix(&x[0]).expm()],
        error: |x, y| distance(&y[0], &x[0].exp()),
        peers: &[],
    },
];

const TRIDIAGONAL: Family = Family {
    name: "tridiagonal",
    sizes: &[(0, 64), (0, 256), (0, 1024)],
    rehearsal: (0, 64),
    entries: |_, n| (4 * n, n),
    draw: |rng, _, n| {
        let [mut lower, diagonal, mut upper, b] = [(); 4].map(|()| random(rng, n, 1));
        // cuSPARSE asks for these zeros.
        (lower[0], upper[n - 1]) = (0.0, 0.0);
        vec![lower, diagonal.add_scalar(4.0), upper, b]
    },
    formula: |x| {
        let a = Matrix::tridiagonal(&vector(&x[0]), &vector(&x[1]), &vector(&x[2]));
        vec![a.assume(Structure::DiagonallyDominant).solve(&vector(&x[3])).as_column()]
    },
    error: |x, y| {
        let n = y[0].len();
        let product =
            |i, _| x[0][i] * y[0][(i + n - 1) % n] + x[1][i] * y[0][i] + x[2][i] * y[0][(i + 1) % n];
        distance(&Dense::from_fn(n, 1, product), &x[3])
    },
    peers: &[
        ("cuSPARSE gtsv2StridedBatch", sparse::strided),
        ("cuSPARSE gtsvInterleavedBatch", sparse::interleaved),
    ],
};

/// The same systems, with the batch as the inputs' innermost axis.
const INTERLEAVED: Family = Family { name: "tridiagonal-interleaved", ..TRIDIAGONAL };

#[derive(Clone, Copy)]
pub struct Row {
    pub family: &'static Family,
    pub systems: usize,
    pub m: usize,
    pub n: usize,
}

impl Family {
    pub fn rows(&'static self, rehearse: bool) -> impl Iterator<Item = Row> {
        let sizes = if rehearse { std::slice::from_ref(&self.rehearsal) } else { self.sizes };
        sizes.iter().map(move |&(m, n)| {
            let systems = match self.name {
                "blas1" | "bicg" => 1,
                _ if rehearse => REHEARSAL_SYSTEMS,
                "lu" => LU_SYSTEMS,
                _ => INPUT_BYTES.div_ceil(size_of::<f64>() * (self.entries)(m, n).0),
            };
            Row { family: self, systems, m, n }
        })
    }
}

impl Row {
    pub fn compulsory_bytes(&self) -> usize {
        let (read, written) = (self.family.entries)(self.m, self.n);
        self.systems * (read + written) * size_of::<f64>()
    }

    pub fn inputs(&self) -> Vec<Batch> {
        let mut rng = Rng::with_seed(1);
        // An odd period, so that a system taken from a wrong block is not the right one by chance.
        let distinct = (DISTINCT_BYTES / (self.compulsory_bytes() / self.systems)) | 1;
        let row_major = |inputs: Vec<Dense>| inputs.iter().map(Dense::transpose).collect::<Vec<_>>();
        let drawn: Vec<_> = (0..distinct.min(self.systems))
            .map(|_| row_major((self.family.draw)(&mut rng, self.m, self.n)))
            .collect();
        let operand = |k: usize| {
            let (cols, rows) = drawn[0][k].shape();
            let mut entries = Vec::with_capacity(self.systems * rows * cols);
            drawn
                .iter()
                .cycle()
                .take(self.systems)
                .for_each(|inputs| entries.extend_from_slice(inputs[k].as_slice()));
            let batch =
                Array3::from_shape_vec((self.systems, rows, cols), entries).expect("the count is right");
            match self.family.name == INTERLEAVED.name {
                true => batch.t().as_standard_layout().into_owned().reversed_axes().into_shared(),
                false => batch.into_shared(),
            }
        };
        (0..drawn[0].len()).map(operand).collect()
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.m {
            0 => write!(f, "{} {}", self.family.name, self.n),
            m => write!(f, "{} {m}x{}", self.family.name, self.n),
        }
    }
}

fn random(rng: &mut Rng, rows: usize, cols: usize) -> Dense {
    Dense::from_fn(rows, cols, |_, _| 2.0 * rng.f64() - 1.0)
}

fn definite(rng: &mut Rng, n: usize) -> Dense {
    let a = random(rng, n, n);
    &a + a.transpose() + Dense::identity(n, n) * (2 * n + 1) as f64
}

fn matrix(batch: &Batch) -> Matrix<f64> {
    Matrix::new(batch.clone())
}

fn vector(batch: &Batch) -> Vector<f64> {
    Vector::new(batch.clone().remove_axis(Axis(2)))
}

fn entry(scalar: &Scalar<f64>) -> Matrix<f64> {
    Matrix::from_scalars(&[&[scalar]])
}

fn distance(got: &Dense, expected: &Dense) -> f64 {
    (got - expected).norm() / expected.norm()
}

fn spectral_error(a: &Dense, u: &Dense, values: &Dense, vt: &Dense) -> f64 {
    let identity = Dense::identity(a.nrows(), a.nrows());
    let orthogonality = distance(&u.tr_mul(u), &identity) + distance(&vt.tr_mul(vt), &identity);
    distance(&(u * Dense::from_diagonal(&values.column(0)) * vt), a) + orthogonality
}
