//! Robertson's three reactions, whose rates span nine decades, for an ensemble of uncertain rates. Each member chooses
//! its own steps, and all are one kernel.
//!
//!     cargo run --release --example reactions [PICTURE.svg]

use std::error::Error;
use std::fmt::Write;

use fusemat::ndarray::{Array, Array2, ArrayD, array};
use fusemat::{Device, Scalar, Vector, ode};

const MEMBERS: usize = 24;
const TIMES: usize = 49;
/// The powers of ten of the first time after zero, and of the last.
const DECADES: (f64, f64) = (-5.0, 7.0);

// ANCHOR: reactions
/// The concentrations `[members, times; 3]`, for `rates` `[members; 3]`.
fn react(rates: &Vector<f64>, times: &Scalar<f64>) -> ode::Solution<f64> {
    let slope = |_: &Scalar<f64>, y: &Vector<f64>| {
        let first = rates.at(1) * y.at(1) * y.at(2) - rates.at(0) * y.at(0);
        let third = rates.at(2) * y.at(1).powi(2);
        Vector::from_scalars(&[&first, &(-&first - &third), &third])
    };
    let start = Vector::new(array![1.0, 0.0, 0.0]);
    ode::rosenbrock(slope, &start, times, &ode::Settings::new().tolerances(1e-6, 1e-12))
}
// ANCHOR_END: reactions

fn main() -> Result<(), Box<dyn Error>> {
    let picture = std::env::args().nth(1).unwrap_or("reactions.svg".into());
    let mut rng = fastrand::Rng::with_seed(1);
    let rates =
        Array2::from_shape_fn((MEMBERS, 3), |(_, k)| [0.04, 1e4, 3e7][k] * 2f64.powf(rng.f64() - 0.5));
    let times = Array::from_iter([0.0].into_iter().chain(Array::logspace(10.0, DECADES.0, DECADES.1, TIMES)));

    let s = react(&Vector::new(rates), &Scalar::new(times));
    let (y, steps, totals) = Device::auto()?.eval((&s.y, &s.steps, &s.y.sum()))?;
    std::fs::write(&picture, draw(&y)?).map_err(|error| format!("{picture}: {error}"))?;
    let lost = totals.fold(0.0, |most: f64, total| most.max((total - 1.0).abs()));
    println!("{MEMBERS} members of {:.0} steps each; wrote {picture}", steps.sum() / MEMBERS as f64);
    println!("the total of the three changes by at most {lost:.1e}");
    if lost < 1e-10 { Ok(()) } else { Err("it should stay 1".into()) }
}

/// Each concentration of each member, against the logarithm of time.
fn draw(y: &ArrayD<f64>) -> Result<String, std::fmt::Error> {
    let mut svg =
        String::from("<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 640 300' font-size='14'>\n");
    writeln!(svg, "<rect width='640' height='300' fill='white'/>")?;
    writeln!(
        svg,
        "<text x='20' y='292'>t = 1e{}</text><text x='570' y='292'>t = 1e{}</text>",
        DECADES.0, DECADES.1
    )?;
    for (k, (name, scale, colour)) in
        [("A", 1.0, "#0072b2"), ("B × 20,000", 2e4, "#d55e00"), ("C", 1.0, "#009e73")].into_iter().enumerate()
    {
        writeln!(svg, "<text x='540' y='{}' fill='{colour}'>{name}</text>", 120 + 20 * k)?;
        for member in 0..MEMBERS {
            let point = |t: usize| {
                format!("{} {:.0}", 20 + 600 * t / (TIMES - 1), 270.0 - 250.0 * scale * y[[member, t + 1, k]])
            };
            let line: Vec<String> = (0..TIMES).map(point).collect();
            writeln!(svg, "<path d='M{}' fill='none' stroke='{colour}' opacity='.3'/>", line.join(" "))?;
        }
    }
    Ok(svg + "</svg>\n")
}
