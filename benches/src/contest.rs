//! One row of a table: fusemat and its rivals on one workload, each checked and timed.

use std::hint::black_box;

use fusemat::ndarray::ArrayD;
use fusemat::{Device, Real};
use peers::Peer;
use rayon::prelude::*;

use crate::page::digits;
use crate::race::{race, seconds};
use crate::workloads::Workload;

/// The systems that are compared, evenly spaced from the first to the last.
const CHECKED_SYSTEMS: usize = 200;
/// A heat is run on one part in this many of the batch.
const HEAT_SHARE: usize = 16;
/// A peer that takes this many times as long as the fastest in a heat will not be the fastest.
const HEAT_MARGIN: f64 = 2.0;
/// The entries that a plain read takes at a time. Its streams lie no power of two apart, so they share no cache set.
const STREAM_BLOCK: usize = 4 * 16 * 4141;

/// One way to do a workload, with outputs of its own.
pub trait Contender {
    fn run(&mut self);

    /// The entries of one system's outputs, end to end.
    fn answer(&mut self, system: usize) -> Vec<f64>;
}

pub type Entrant<'a> = (&'a str, Box<dyn Contender + 'a>);

/// Nanoseconds for each of the workload's units.
pub struct Times {
    pub floor: f64,
    /// One for each device.
    pub ours: Vec<f64>,
    pub rivals: Vec<(String, f64)>,
}

impl Times {
    pub fn fastest_rival(&self) -> &(String, f64) {
        self.rivals.iter().min_by(|a, b| a.1.total_cmp(&b.1)).expect("there is a rival")
    }

    /// Each rival with its time.
    pub fn listed(&self) -> String {
        self.rivals.iter().map(|(name, ns)| format!("{name} {}", digits(*ns))).collect::<Vec<_>>().join(", ")
    }

    pub fn speedup(&self) -> f64 {
        self.fastest_rival().1 / self.ours[0]
    }
}

fn widen<T: Real>(entries: &[T]) -> impl Iterator<Item = f64> {
    entries.iter().map(|entry| entry.to_f64().unwrap())
}

struct Fusemat<'a, T>(&'a Workload<T>, &'a Device, Vec<ArrayD<T>>);

impl<T: Real> Contender for Fusemat<'_, T> {
    fn run(&mut self) {
        (self.0.formula.eval)(self.1, &mut self.2);
    }

    fn answer(&mut self, system: usize) -> Vec<f64> {
        let of_system = |output: &ArrayD<T>| {
            let each = output.len() / self.0.systems();
            widen(&output.as_slice().unwrap()[system * each..][..each]).collect::<Vec<_>>()
        };
        self.2.iter().flat_map(of_system).collect()
    }
}

struct Rust<'a, T>(&'a Workload<T>, &'a Peer<T>, Vec<T>);

impl<T: Real> Contender for Rust<'_, T> {
    fn run(&mut self) {
        (self.1.run)(&self.0.slices(), &mut self.2);
    }

    fn answer(&mut self, system: usize) -> Vec<f64> {
        let each = self.0.output_entries();
        widen(&self.2[system * each..][..each]).collect()
    }
}

impl<T: Real> Workload<T> {
    fn slices(&self) -> Vec<&[T]> {
        self.inputs.iter().map(|input| input.as_slice().unwrap()).collect()
    }

    fn systems(&self) -> usize {
        self.formula.shapes[0][0]
    }

    fn output_entries(&self) -> usize {
        self.formula.shapes.iter().map(|shape| shape[1..].iter().product::<usize>()).sum()
    }

    /// Leaves only the peers that could be the fastest, by a heat on a part of the batch.
    pub fn with_fastest_peers(mut self) -> Self {
        let mut outputs = vec![T::nan(); self.systems().div_ceil(HEAT_SHARE) * self.output_entries()];
        let mut heat = |peer: &Peer<T>| seconds(|| (peer.run)(&self.slices(), &mut outputs));
        let mut times: Vec<f64> = self.peers.iter().map(&mut heat).collect();
        self.peers.iter().zip(&mut times).for_each(|(peer, time)| *time = heat(peer).min(*time));
        let (bar, mut times) = (HEAT_MARGIN * times.iter().copied().fold(f64::MAX, f64::min), times.iter());
        self.peers.retain(|_| times.next().is_some_and(|time| *time <= bar));
        self
    }

    pub fn against_peers(&self, devices: &[&Device]) -> Times {
        let entrants = self.peers.iter().map(|peer| {
            let outputs = vec![T::nan(); self.systems() * self.output_entries()];
            (peer.name, Box::new(Rust(self, peer, outputs)) as Box<dyn Contender>)
        });
        self.against(devices, entrants.collect())
    }

    /// Races fusemat on each device against the rivals. Each answer must agree with the first device's.
    pub fn against<'a>(&'a self, devices: &[&'a Device], rivals: Vec<Entrant<'a>>) -> Times {
        let ours = devices.iter().map(|device| {
            let outputs = self.formula.shapes.iter().map(|shape| ArrayD::from_elem(&shape[..], T::nan()));
            let mut ours = Fusemat(self, device, outputs.collect());
            ours.run();
            ("fusemat", Box::new(ours) as Box<dyn Contender>)
        });
        let mut all: Vec<Entrant> = ours.chain(rivals).collect();
        let (last, checked) = (self.systems() - 1, CHECKED_SYSTEMS.min(self.systems()));
        let systems = (0..checked).map(|k| k * last / (checked - 1).max(1));
        let expected: Vec<_> = systems.map(|system| (system, all[0].1.answer(system))).collect();

        let inputs = self.slices();
        let times = race(all.len() + 1, |k, round| {
            let Some((name, contender)) = all.get_mut(k) else { return seconds(|| stream(&inputs)) };
            let time = seconds(|| contender.run());
            for (system, expected) in expected.iter().filter(|_| round == 0 && k > 0) {
                assert!(
                    self.agree(&contender.answer(*system), expected),
                    "{name} differs on system {system}"
                );
            }
            time
        });
        let ns: Vec<f64> = times.iter().map(|seconds| seconds * 1e9 / self.units as f64).collect();
        let read: usize = inputs.iter().map(|input| input.len()).sum();
        Times {
            floor: ns[all.len()] * (read + self.systems() * self.output_entries()) as f64 / read as f64,
            ours: ns[..devices.len()].to_vec(),
            rivals: all
                .iter()
                .zip(&ns)
                .skip(devices.len())
                .map(|((name, _), ns)| (name.to_string(), *ns))
                .collect(),
        }
    }

    fn agree(&self, found: &[f64], expected: &[f64]) -> bool {
        let tolerance = T::epsilon().sqrt().to_f64().unwrap();
        let mut pairs = found.iter().zip(expected).take(self.unique_entries);
        found.len() == expected.len() && pairs.all(|(x, y)| (x - y).abs() <= tolerance * y.abs().max(1.0))
    }
}

/// Reads the inputs and nothing else, in four streams a thread as one would not fill its bandwidth.
pub fn stream<T: Real>(inputs: &[&[T]]) {
    let sum = |block: &[T]| {
        let (lines, mut sums) = (block.as_chunks::<16>().0, [T::zero(); 16]);
        let quarter = lines.len() / 4;
        for line in (0..quarter).flat_map(|k| [0, 1, 2, 3].map(|stream| &lines[stream * quarter + k])) {
            sums = std::array::from_fn(|l| sums[l] + line[l]);
        }
        black_box(sums);
    };
    inputs.iter().for_each(|input| input.par_chunks(STREAM_BLOCK).for_each(sum));
}
