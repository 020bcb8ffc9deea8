//! Stretches an elastic bar of tetrahedra, given as a table of nodes and a list of corners. No stiffness matrix is
//! assembled: conjugate gradients apply each element's own, between a `take` and a `scatter_add`.
//!
//!     cargo run --release --example elasticity [CELLS]
//!
//! The bar rests against three planes and is pulled at its end, so that its strain is uniform and known exactly.

use std::error::Error;

use fusemat::krylov::{Settings, cg};
use fusemat::ndarray::Array2;
use fusemat::{Device, Matrix, Scalar, Vector};

const LAMBDA: f64 = 1.5;
const MU: f64 = 1.0;
const STRETCH: f64 = 0.01;

// ANCHOR: mesh
struct Mesh {
    nodes: usize,
    /// `[E, 4]`: each element's nodes.
    corners: Scalar<i32>,
    /// `[E; 4×3]`: the gradients of its shape functions.
    gradients: Matrix<f64>,
    volumes: Scalar<f64>,
}

impl Mesh {
    /// Adds what each element has for each of its corners, `[E, 4; 3]`, to those nodes.
    fn assemble(&self, parts: &Vector<f64>) -> Vector<f64> {
        let count = [self.corners.shape().map_or(0, |shape| shape[0] * 4)];
        parts.reshape_batch(&count).scatter_add(&self.corners.reshape_batch(&count), self.nodes)
    }

    /// The forces on the nodes, `[N; 3]`, that hold them at these displacements.
    fn forces(&self, displacements: &Vector<f64>) -> Vector<f64> {
        let slope = Matrix::from_rows(&displacements.take(&self.corners)).t().dot(&self.gradients);
        let stress = (&slope + slope.t()) * MU + Matrix::eye(3) * (slope.trace() * LAMBDA);
        self.assemble(&(self.gradients.dot(&stress) * &self.volumes).to_rows())
    }
}
// ANCHOR_END: mesh

/// A unit cube of `cells`³ small ones, each cut into six tetrahedra along its diagonal.
fn cube(cells: usize) -> (Array2<f64>, Array2<i32>) {
    let side = cells + 1;
    let steps = [side * side, side, 1];
    let positions =
        Array2::from_shape_fn((side.pow(3), 3), |(n, axis)| (n / steps[axis] % side) as f64 / cells as f64);
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    let corners = Array2::from_shape_fn((6 * cells.pow(3), 4), |(element, corner)| {
        let cell = element / 6;
        let first = cell / (cells * cells) * steps[0] + cell / cells % cells * side + cell % cells;
        orders[element % 6][..corner].iter().fold(first, |node, axis| node + steps[*axis]) as i32
    });
    (positions, corners)
}

fn main() -> Result<(), Box<dyn Error>> {
    let cells = std::env::args()
        .nth(1)
        .map_or(Some(16), |text| text.parse().ok().filter(|cells| (1..=200).contains(cells)));
    let (positions, corners) = cube(cells.ok_or("CELLS must be a number from 1 to 200")?);
    let (nodes, device) = (positions.nrows(), Device::auto()?);
    let (positions, corners) = (Vector::new(positions), Scalar::new(corners));

    let reference = Matrix::block(&[&[&-Vector::<f64>::ones(3).as_column().t()], &[&Matrix::eye(3)]]);
    let edges = Matrix::from_rows(&positions.take(&corners)).t().dot(&reference);
    let (gradients, volumes) = device.compute((&reference.dot(&edges.inv()), &(edges.det().abs() / 6.0)))?;
    let mesh = Mesh { nodes, corners, gradients, volumes };

    // A coordinate is held if it is 0, and so is x where that is 1.
    let along = Vector::from_scalars(&[&Scalar::from(1.0), &Scalar::from(0.0), &Scalar::from(0.0)]);
    let is_pulled = (&positions * &along).eq(1.0);
    let (free, pulled) = ((positions.ne(0.0) & !&is_pulled).cast::<f64>(), is_pulled.cast::<f64>() * STRETCH);

    // The solver sees all the unknowns as one vector.
    let joined = |by_node: Vector<f64>| Matrix::from_rows(&by_node).flatten();
    let by_node = |all: &Vector<f64>| all.reshape(nodes, 3).to_rows();
    let stiffness = |u: &Vector<f64>| joined(mesh.forces(&by_node(u)) * &free);
    let weights = joined(mesh.assemble(&(mesh.gradients.powi(2) * &mesh.volumes).to_rows()));
    let settings = Settings::new().tolerance(1e-10).preconditioner(move |r: &Vector<f64>| r / &weights);
    let solution = cg(stiffness, &joined(-mesh.forces(&pulled) * &free), &settings);

    let poisson = LAMBDA / (2.0 * (LAMBDA + MU));
    let exact = &positions * (along * (1.0 + poisson) - poisson) * STRETCH;
    let error = (by_node(&solution.x) + pulled - exact).abs().max().max_batch_axis(0);
    let (error, steps) = device.eval((&error, &solution.iterations))?;
    println!("{} unknowns, {} steps, largest error {:.1e}", 3 * nodes, steps[[]], error[[]]);
    if error[[]] < 1e-9 { Ok(()) } else { Err("the error should be under 1e-9".into()) }
}
