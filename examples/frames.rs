//! Steps a cloud of particles each frame, on the application's own `Vec`s of points. Nothing is copied.
//!
//!     cargo run --release --example frames [FRAMES]

use std::time::Instant;

use fusemat::{Device, Matrix, Scalar, Vector};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let frames: u32 = std::env::args().nth(1).map_or(Ok(600), |count| count.parse())?;

    // A backward Euler step of a spring to the origin, with drag and a stiffer pull along the radius.
    let (x, v) = (Vector::<f32>::placeholder(&[1000, 3]), Vector::placeholder(&[1000, 3]));
    let dt = Scalar::placeholder(&[]);
    let stiffness = Matrix::eye(3) * 40.0 + x.outer(&x) * 400.0;
    let mass = Matrix::eye(3) * (1.0 + &dt * 2.0) + &stiffness * (&dt * &dt);
    let new_v = mass.solve(&(&v - stiffness.dot(&x) * &dt));
    let step = Device::auto()?.compile((&x, &v, &dt), (&(&x + &new_v * &dt), &new_v))?;
    println!("{}", step.plan());

    let mut rng = fastrand::Rng::with_seed(1);
    let mut point = || [(); 3].map(|()| rng.f32() - 0.5);
    let [mut positions, mut speeds, mut next_positions, mut next_speeds]: [Vec<[f32; 3]>; 4] =
        Default::default();
    let start = Instant::now();
    for _ in 0..frames {
        // Particles come and go, and no number of them needs another kernel.
        positions.extend([point(), point()]);
        speeds.extend([point(), point()]);
        next_positions.resize(positions.len(), [0.0; 3]);
        next_speeds.resize(speeds.len(), [0.0; 3]);
        step.call(
            (positions.as_flattened(), speeds.as_flattened(), 1.0f32 / 60.0),
            (next_positions.as_flattened_mut(), next_speeds.as_flattened_mut()),
        )?;
        std::mem::swap(&mut positions, &mut next_positions);
        std::mem::swap(&mut speeds, &mut next_speeds);
    }
    let oldest = positions.first().map_or(0.0, |[x, y, z]| x.hypot(*y).hypot(*z));
    println!("{:.2?} a frame, ending with {} particles", start.elapsed() / frames.max(1), positions.len());
    println!("the oldest is {oldest:.1e} from the origin");
    if frames < 300 || oldest < 1e-2 { Ok(()) } else { Err("the spring has not come to rest".into()) }
}
