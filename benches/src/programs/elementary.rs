//! Elementary functions of each entry of a long array.

use fusemat::{Device, Scalar};
use rayon::prelude::*;

use super::{Contest, Run};
use crate::data::random;

const ENTRIES: usize = 10_000_000;
const RUN: usize = 1 << 16;

/// Each formula reads the same for a tensor and for a number.
macro_rules! contests {
    ($($name:literal => |$x:ident| $formula:expr,)*) => {
        [$(($name, || contest(|$x: &Scalar<f64>| $formula, |$x: &f64| $formula))),*]
    };
}

type Named = (&'static str, fn() -> Contest);

pub const CONTESTS: [Named; 6] = contests! {
    "`exp`" => |x| x.exp(),
    "`ln`" => |x| x.ln(),
    "`sin`" => |x| x.sin(),
    "`tanh`" => |x| x.tanh(),
    "`powf`" => |x| x.powf(1.7),
    "a formula of those five" => |x| (-x).exp() * x.sin() + x.ln().tanh() * x.powf(1.7),
};

fn contest(lazy: fn(&Scalar<f64>) -> Scalar<f64>, plain: impl Fn(&f64) -> f64 + Sync + 'static) -> Contest {
    let data = (random::<f64>(1, &[ENTRIES]) * 5.0 + 5.001).into_shared();
    let x = Scalar::new(data.clone());
    let ours = move |device: &Device| {
        let (y, device) = (lazy(&x), device.clone());
        (
            device.plan(&y).unwrap(),
            Box::new(move |results: &mut [f64]| device.eval_into(&y, results).unwrap()) as Run,
        )
    };
    let peer = move |results: &mut [f64]| {
        let runs = results.par_chunks_mut(RUN).zip(data.as_slice().unwrap().par_chunks(RUN));
        runs.for_each(|(y, x)| y.iter_mut().zip(x).for_each(|(y, x)| *y = plain(x)));
    };
    Contest {
        ours: Box::new(ours),
        peers: vec![("a loop under rayon", Box::new(peer))],
        entries: [ENTRIES; 2],
    }
}
