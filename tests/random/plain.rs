//! The reference: an array of nalgebra matrices in `f64`, with an estimate of how far rounding may move it.

use fusemat::ndarray::{ArrayD, Dimension, IxDyn, Zip};
use fusemat::{FailureKind, Real, Status};

use crate::common::Dense;

/// How many times its estimated error an answer may be off by.
const MARGIN: f64 = 16.0;

/// The kinds that one system's failure may have, a bit for each. Of two that meet, the reference allows either.
pub type Kinds = u8;

pub fn bit(kind: FailureKind) -> Kinds {
    1 << kind as u8
}

#[derive(Clone)]
pub struct Plain {
    /// The program that gives it.
    pub text: String,
    /// One matrix for each system; a vector is a column.
    pub systems: ArrayD<Dense>,
    pub failures: ArrayD<Kinds>,
    pub core: (usize, usize),
    pub rank: usize,
    pub error: f64,
}

/// What a term's systems must be, from those of its operands, unless it cannot vouch for them.
pub type Reference<'a> = &'a dyn Fn(&[ArrayD<Dense>]) -> Option<ArrayD<Dense>>;

fn largest<'a>(entries: impl Iterator<Item = &'a f64>) -> f64 {
    entries.fold(0.0, |most, x| if x.is_nan() { f64::INFINITY } else { most.max(x.abs()) })
}

/// Applies `f` to each system of the inputs, broadcast together. Closures are `dyn` here, or the hundreds of them would
/// take a minute to compile.
pub fn each_system<A: Clone, B>(inputs: &[ArrayD<A>], f: &dyn Fn(&[A]) -> Option<B>) -> Option<ArrayD<B>> {
    let mut batch = vec![1; inputs.iter().map(ArrayD::ndim).max().unwrap_or(0)];
    for input in inputs {
        let axes = batch.iter_mut().rev().zip(input.shape().iter().rev());
        axes.filter(|(_, own)| **own != 1).for_each(|(all, own)| *all = *own);
    }
    let system = |index: IxDyn| {
        let operands = inputs.iter().map(|input| input.broadcast(&*batch).unwrap()[index.slice()].clone());
        f(&operands.collect::<Vec<_>>())
    };
    let systems: Option<Vec<_>> = fusemat::ndarray::indices(&*batch).into_iter().map(system).collect();
    ArrayD::from_shape_vec(&*batch, systems?).ok()
}

/// Each system's failures, which `f` makes of the inputs' values and failures there.
pub fn each_failure(inputs: &[&Plain], f: &dyn Fn(&[Dense], &[Kinds]) -> Kinds) -> ArrayD<Kinds> {
    let paired = |input: &&Plain| {
        Zip::from(&input.systems).and(&input.failures).map_collect(|a, kinds| (a.clone(), *kinds))
    };
    let failures = each_system(&inputs.iter().map(paired).collect::<Vec<_>>(), &|pairs| {
        let (systems, kinds): (Vec<_>, Vec<_>) = pairs.iter().cloned().unzip();
        Some(f(&systems, &kinds))
    });
    failures.unwrap()
}

impl Plain {
    /// Exact values, none of which has failed.
    pub fn exact(systems: ArrayD<Dense>, core: (usize, usize), rank: usize) -> Plain {
        Plain { text: String::new(), failures: systems.map(|_| 0), systems, core, rank, error: 0.0 }
    }

    /// The result of `f`, unless it is huge or so sensitive that rounding to `epsilon` could change it much.
    ///
    /// Its error is the most that it moves when the inputs are shaken by theirs. Each shake is tried both ways, so a
    /// jump, as in `floor` or a choice of pivot, is met if it is near.
    pub fn derive(
        (text, core, rank, epsilon): (String, (usize, usize), usize, f64),
        inputs: &[&Plain],
        f: Reference,
    ) -> Option<Plain> {
        let shaken = |seed: u64, way: f64| {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut shake = |input: &&Plain| {
                let reach = way * input.error;
                input
                    .systems
                    .map(|a| a.map(|x| x + reach * (0.5 + 0.5 * rng.f64()) * [1.0, -1.0][rng.usize(..2)]))
            };
            f(&inputs.iter().map(&mut shake).collect::<Vec<_>>())
        };
        let mut plain = Plain { text, ..Plain::exact(shaken(0, 0.0)?, core, rank) };
        for (seed, way) in [(1, 1.0), (1, -1.0), (2, 1.0), (2, -1.0)] {
            let moved = shaken(seed, way)? - &plain.systems;
            plain.error = plain.error.max(largest(moved.iter().flatten()));
        }
        plain.error += 2.0 * epsilon * largest(plain.systems.iter().flatten());
        (plain.scale() < 1e4 && plain.error < epsilon.sqrt() * plain.scale()).then_some(plain)
    }

    pub fn scale(&self) -> f64 {
        largest(self.systems.iter().flatten()).max(0.1)
    }

    /// With the batch axes, then the core's.
    pub fn array(&self) -> ArrayD<f64> {
        let shape = [self.systems.shape(), &<[usize; 2]>::from(self.core)[..self.rank]].concat();
        assert!(self.systems.iter().all(|a| a.shape() == self.core), "the core of {}", self.text);
        let entries = self.systems.iter().flat_map(|a| a.transpose().as_slice().to_vec());
        ArrayD::from_shape_vec(shape, entries.collect()).unwrap()
    }

    /// Compares the values and the failures of output `output`.
    pub fn check<T: Real>(&self, got: &ArrayD<T>, status: &Status, output: usize) -> Result<(), String> {
        self.compare(got)?;
        let mut found = self.failures.map(|_| 0);
        for failure in status.failures().filter(|failure| failure.output() == output) {
            found[failure.index()] = bit(failure.kind());
        }
        match Zip::from(&found).and(&self.failures).all(|found, kinds| found & kinds != 0 || found == kinds) {
            true => Ok(()),
            false => Err(format!(
                "failures {:?}, not {:?},",
                found.flatten().to_vec(),
                self.failures.flatten().to_vec()
            )),
        }
    }

    pub fn compare<T: Real>(&self, got: &ArrayD<T>) -> Result<(), String> {
        let (got, expected) = (got.mapv(|x| x.to_f64().unwrap()), self.array());
        if got.shape() != expected.shape() {
            return Err(format!("shape {:?}, not {:?},", got.shape(), expected.shape()));
        }
        match largest((got - expected).iter()) {
            off if off <= MARGIN * self.error => Ok(()),
            off => Err(format!("off by {off:e}, where {:e} is expected,", self.error)),
        }
    }
}
