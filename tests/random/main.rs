//! Seeded random programs over the whole API, against a plain reference.
//!
//! `FUSEMAT_TEST_SEEDS=17..18` runs other seeds. A disagreement is reported for the smallest part of its program that
//! shows it.

#[path = "../common/mod.rs"]
mod common;

mod bits;
mod draw;
mod extremes;
mod failures;
mod graded;
mod indices;
mod iterations;
mod matrices;
mod plain;
mod vectors;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fusemat::ndarray::ArrayD;
use fusemat::{Device, ErrorKind, Real};

use draw::{Draw, FULL, SMALL, Scale, Term};

type Check = Box<dyn Fn(&Device) -> Result<(), String>>;

/// One output, written into an array whose axes lie in the opposite order.
fn alone<T: Real, const R: usize>(Term { tensor, plain }: Term<T, R>) -> Check {
    Box::new(move |device| {
        let mut got = ArrayD::from_elem(plain.array().t().shape(), T::nan()).reversed_axes();
        let status = device.eval_partial_into(&tensor, &mut got).map_err(|error| format!("{error:?}"))?;
        plain.check(&got, &status, 0)
    })
}

fn program<T: Real>(draw: &mut Draw<T>) -> Check {
    let (m, n) = (draw.size(), draw.size());
    match draw.rng.usize(..8) {
        0..=2 => alone(draw.matrix(m, n)),
        3..=5 => alone(draw.vector(n)),
        6 => alone(draw.scalar()),
        _ => {
            let (a, v, s) = (draw.matrix(m, n), draw.vector(n), draw.scalar());
            Box::new(move |device| {
                let outputs = (&a.tensor, &v.tensor, &s.tensor);
                let (got, status) = device.eval_partial(outputs).map_err(|error| format!("{error:?}"))?;
                a.plain.check(&got.0, &status, 0)?;
                v.plain.check(&got.1, &status, 1).and(s.plain.check(&got.2, &status, 2))
            })
        }
    }
}

/// Checks under the least memory limit that is not refused, which is the one that the refusals name.
fn squeezed(check: &Check, device: &Device) -> Result<(), String> {
    let mut limit = 0;
    loop {
        let outcome = check(&device.with_memory_limit(limit));
        let refusal =
            outcome.as_ref().err().filter(|fault| fault.starts_with(&format!("{:?}", ErrorKind::Limit)));
        match refusal.and_then(|fault| fault.split_once("needs ")?.1.split(' ').next()?.parse().ok()) {
            Some(needed) if needed > limit => limit = needed,
            _ => return outcome.map_err(|fault| format!("within {limit} bytes, {fault}")),
        }
    }
}

fn caught(check: impl FnOnce() -> Result<(), String>) -> Option<String> {
    catch_unwind(AssertUnwindSafe(check)).unwrap_or(Err("a panic, shown above,".into())).err()
}

fn disagreement<T: Real>(seed: u64, scale: &Scale, devices: &[(String, Device)]) -> Result<(), String> {
    // One program in five also runs in chunks, on each device and setting in turn.
    let (in_turn, chunked) = (&devices[seed as usize / 5 % devices.len()], seed.is_multiple_of(5));
    let mut draw = Draw::<T>::new(seed, scale, &in_turn.1);
    let whole = program(&mut draw);
    for (name, device) in devices {
        let Some(together) = caught(|| whole(device)) else { continue };
        let fault =
            |part: &draw::Part| Some(format!("{} in {}", caught(|| (part.check)(device))?, part.text));
        let found = draw.parts.iter().find_map(fault).unwrap_or(format!("only as a whole: {together}"));
        return Err(format!("on {name}: {found}"));
    }
    let text = draw.parts.last().map_or("", |part| &part.text);
    let outcome = if chunked && !draw.has_long_batch { squeezed(&whole, &in_turn.1) } else { Ok(()) };
    outcome.map_err(|fault| format!("on {}: {fault} in {text}", in_turn.0))
}

#[derive(Clone, Copy, PartialEq)]
enum On {
    Interpreter,
    /// Every other device.
    Compiled,
    /// The same, but each program takes only one of the four settings on each, and the next program the next.
    CompiledInTurn,
}

/// The seeds that `FUSEMAT_TEST_SEEDS` names, or else these.
fn seeds_or(seeds: Range<u64>) -> Range<u64> {
    std::env::var("FUSEMAT_TEST_SEEDS").map_or(seeds, |range| {
        let (first, end) = range.split_once("..").expect("FUSEMAT_TEST_SEEDS is a range");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

fn agree(seeds: Range<u64>, scale: &Scale, on: On) {
    let chosen =
        common::devices().iter().filter(|(name, _)| (*name == "interpreter") == (on == On::Interpreter));
    let all: Vec<_> = chosen.flat_map(|(name, device)| common::settings(name, device)).collect();
    let disagrees = |seed: &u64| {
        let run = if seed % 3 == 2 { disagreement::<f32> } else { disagreement::<f64> };
        let taken = |k: &usize| on != On::CompiledInTurn || (k + k / 4 + *seed as usize).is_multiple_of(4);
        let devices: Vec<_> = (0..all.len()).filter(taken).map(|k| all[k].clone()).collect();
        let fault = caught(|| run(*seed, scale, &devices));
        println!("seed {seed}: {}", fault.as_deref().unwrap_or("agrees"));
        fault.is_some()
    };
    let found: Vec<_> = seeds_or(seeds).filter(|_| !all.is_empty()).filter(disagrees).collect();
    assert!(found.is_empty(), "seeds {found:?} disagree");
}

#[test]
fn deep_programs_agree_on_the_interpreter() {
    agree(0..15, &FULL, On::Interpreter);
}

#[test]
fn small_programs_agree_on_the_interpreter() {
    agree(0..60, &SMALL, On::Interpreter);
}

#[test]
#[ignore = "slow on the simulator"]
fn programs_agree_when_compiled() {
    agree(0..12, &SMALL, On::CompiledInTurn);
}

#[test]
#[ignore = "on request: takes 2 minutes in a release build"]
fn on_request_ten_thousand_programs_agree_on_the_interpreter() {
    agree(0..10_000, &SMALL, On::Interpreter);
}

#[test]
#[ignore = "on request: takes 7 minutes in a release build"]
fn on_request_five_hundred_programs_agree_when_compiled() {
    agree(0..500, &SMALL, On::Compiled);
}

/// The reference leaves out what it cannot pin down, which must not leave the programs trivial or the check loose.
#[test]
fn programs_are_deep_and_a_small_error_is_seen() {
    let mut parts = 0;
    for seed in 0..50 {
        let mut draw = Draw::<f64>::new(seed, &FULL, &fusemat::internals::interpreter());
        let plain = draw.matrix(3, 3).plain;
        assert_eq!(plain.compare(&plain.array()), Ok(()));
        let moved = plain.array() + 1e-6 * plain.scale();
        assert!(moved.is_empty() || plain.compare(&moved).is_err(), "seed {seed}");
        parts += draw.parts.len();
    }
    assert!(parts > 50 * 8, "{parts}");
}
