//! Fuses the readings of many sensors into one position, with the sensors sharded over MPI ranks.
//!
//!     cargo build --release --manifest-path examples/mpi/Cargo.toml
//!     mpirun -n 2 examples/mpi/target/release/fusemat-mpi [SENSORS]
//!
//! Sensor k reads z with covariance R. The best estimate is (Σ R⁻¹)⁻¹ Σ R⁻¹z: each rank sums over its own sensors on
//! its own device, and MPI adds the ranks' sums.

use std::error::Error;
use std::ops::Range;

use fusemat::ndarray::{Array2, Array3, ArrayD};
use fusemat::{Device, Matrix, Structure, Vector};
use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};

const TRUTH: [f64; 3] = [1.0, -2.0, 3.0];

/// A number in (−1, 1) that depends only on its place, so that the data is the same however it is sharded.
fn noise(sensor: usize, draw: usize) -> f64 {
    let place = (12 * sensor + draw) as f64;
    (place * place.sqrt()).sin()
}

/// The readings of these sensors, and their covariances.
fn readings(sensors: Range<usize>) -> (Vector<f64>, Matrix<f64>) {
    let (first, count) = (sensors.start, sensors.len());
    let mixing = Matrix::new(Array3::from_shape_fn((count, 3, 3), |(k, i, j)| noise(first + k, 3 * i + j)));
    let errors = Vector::new(Array2::from_shape_fn((count, 3), |(k, i)| noise(first + k, 9 + i)));
    let covariance = (mixing.dot(&mixing.t()) + Matrix::eye(3) * 0.1).assume(Structure::PositiveDefinite);
    (Vector::new(fusemat::ndarray::arr1(&TRUTH)) + covariance.cholesky().dot(&errors), covariance)
}

/// The ranks of one machine take the GPUs that they see in turn, so a rank that is shown just one takes that.
fn own_device(world: &SimpleCommunicator) -> fusemat::Result<Device> {
    let place = world.split_shared(world.rank()).rank() as usize;
    match (0..=place).rev().find_map(|ordinal| Some((ordinal, Device::cuda(ordinal).ok()?))) {
        Some((last, gpu)) if place % (last + 1) == last => Ok(gpu),
        Some((last, _)) => Device::cuda(place % (last + 1)),
        None => Ok(Device::cpu()),
    }
}

fn sum_over_ranks(world: &SimpleCommunicator, own: &ArrayD<f64>) -> ArrayD<f64> {
    let mut total = ArrayD::zeros(own.raw_dim());
    let (own, into) = own.as_slice().zip(total.as_slice_mut()).expect("new arrays are row-major");
    world.all_reduce_into(own, into, SystemOperation::sum());
    total
}

fn run(world: &SimpleCommunicator) -> Result<(), Box<dyn Error>> {
    let sensors: usize = std::env::args().nth(1).map_or(Ok(1_000_000), |count| count.parse())?;
    let (rank, ranks) = (world.rank() as usize, world.size() as usize);
    let start = |rank: usize| sensors / ranks * rank + rank.min(sensors % ranks);
    let shard = start(rank)..start(rank + 1);
    let device = own_device(world)?;
    // One write, so that the ranks' lines do not mix.
    let greeting = format!("rank {rank} of {ranks} has sensors {shard:?} on {device:?}\n");
    eprint!("{greeting}");

    // ANCHOR: shard
    let (z, covariance) = readings(shard);
    let weight = covariance.inv();
    let (weights, weighted) = device.eval((&weight.sum_batch(), &weight.dot(&z).sum_batch()))?;
    let weights = Matrix::new(sum_over_ranks(world, &weights));
    let position = weights.solve(&Vector::new(sum_over_ranks(world, &weighted)));
    // ANCHOR_END: shard

    // Every rank now has the estimate, and can judge its own sensors by it.
    let residual = z - &position;
    let misfit = sum_over_ranks(world, &device.eval(&residual.dot(&weight.dot(&residual)).sum_batch())?);
    if rank == 0 {
        println!("position {:.9}, where the truth is {TRUTH:?}", device.eval(&position)?);
        println!("mean squared misfit {:.9}", misfit / sensors as f64);
    }
    Ok(())
}

fn main() {
    // fusemat has threads of its own, and only this one calls MPI.
    let (universe, threading) =
        mpi::initialize_with_threading(Threading::Funneled).expect("MPI is started only here");
    assert!(threading >= Threading::Funneled, "this MPI allows no threads beside it");
    if let Err(error) = run(&universe.world()) {
        eprintln!("{error}");
        // The other ranks would otherwise wait for this one for ever.
        universe.world().abort(1);
    }
}
