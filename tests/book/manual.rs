//! The listings of the manual.

use fusemat::ndarray::{ArcArray, Array, Array2, array};
use fusemat::{Device, FailureKind, Matrix, Result, Scalar, Vector};

use crate::Page;

/// The README's listing is this one, and the lines of its plan are printed in that order. "…" stands for any text.
#[test]
fn readme() -> Result<()> {
    let matrices = Array::from_shape_fn((1000, 4, 4), |(_, i, j)| if i == j { 2.0 } else { 0.0 });
    let sides = Array2::<f64>::ones((1000, 4));
    let device = Device::cpu();

    let a = Matrix::new(matrices).named("A"); // ndarray [1000, 4, 4]
    let b = Vector::new(sides).named("b"); // ndarray [1000, 4]
    let x = a.inv().dot(&b).named("x"); // as on paper; nothing runs yet
    let plan = device.plan(&x)?; // printed below, in short
    let x = device.eval(&x)?; // ndarray [1000, 4]

    assert!(x.iter().all(|x| *x == 0.5));
    let (_, shown) =
        include_str!("../../README.md").split_once("```text\n").expect("the README shows a plan");
    let plan = plan.to_string();
    println!("{plan}");
    let mut rest = plan.as_str();
    for piece in shown.lines().take_while(|line| *line != "```").flat_map(|line| line.split('…')) {
        (_, rest) = rest.split_once(piece).unwrap_or_else(|| panic!("no {piece:?} in its place in:\n{plan}"));
    }
    Ok(())
}

#[test]
fn shapes() -> Result<()> {
    // ANCHOR: core
    let data = Array::<f64, _>::ones((10, 3, 3));
    assert_eq!(Matrix::new(&data).sum().shape()?, [10]); // 10 matrices
    assert_eq!(Vector::new(&data).sum().shape()?, [10, 3]); // 30 vectors
    assert_eq!(Scalar::new(&data).sum().shape()?, [10, 3, 3]); // 90 numbers
    // ANCHOR_END: core

    // ANCHOR: broadcast
    let rotations = Matrix::<f64>::placeholder(&[50, 3, 3]);
    let points = Vector::placeholder(&[1000, 3]);
    let every_pair = rotations.insert_batch_axis(1).dot(&points); // [50, 1] with [1000]
    assert_eq!(every_pair.shape()?, [50, 1000, 3]);
    let directions = &every_pair / every_pair.norm(); // a Scalar applies to each system
    assert_eq!(directions.sum_batch_axis(1).shape()?, [50, 3]);
    // ANCHOR_END: broadcast

    // ANCHOR: mistake
    let wrong = rotations.named("R").dot(&points) + 1.0; // no panic
    let error = wrong.shape().unwrap_err();
    // ANCHOR_END: mistake
    let mut page = Page::default();
    page.show("mistake", error.to_string().replace('\\', "/"));
    page.check("shapes")
}

#[test]
fn failures() -> Result<()> {
    let device = Device::cpu();
    // ANCHOR: partial
    let a = Matrix::<f64>::new(array![[[2.0, 0.0], [0.0, 4.0]], [[1.0, 2.0], [2.0, 4.0]]]);
    let b = Vector::new(array![2.0, 8.0]);
    let x = a.solve(&b);
    let error = device.eval(&x).unwrap_err();

    let (answers, status) = device.eval_partial(&x)?;
    assert_eq!([answers[[0, 0]], answers[[0, 1]]], [1.0, 2.0]);
    assert!(answers[[1, 0]].is_nan());
    let failure = status.failures().next().unwrap();
    assert_eq!((failure.index(), failure.kind()), (&[1][..], FailureKind::Singular));
    // ANCHOR_END: partial

    // ANCHOR: retry
    let damped = (&a + Matrix::eye(2) * 0.01).solve(&b);
    let (_, status) = device.eval_partial(&x.failed().select(&damped, &x))?;
    assert!(status.is_ok());
    // ANCHOR_END: retry
    let mut page = Page::default();
    page.show("error", error);
    page.check("failures")
}

#[test]
fn speed() -> Result<()> {
    // ANCHOR: steady
    let device = Device::cpu();
    let mut input = ArcArray::zeros((1000, 4));
    let mut output = Array2::zeros((1000, 4));
    for step in 1..=10 {
        input.fill(f64::from(step)); // in place: the last step's tensors are gone
        let x = Vector::new(input.clone()); // shares the data
        device.eval_into(&(&x / x.norm() * f64::from(step)), &mut output)?;
    }
    let stats = device.stats();
    assert_eq!((stats.plans, stats.compilations, stats.launches), (1, 1, 10));
    // ANCHOR_END: steady
    assert!(output.iter().all(|x| (x - 5.0).abs() < 1e-14));
    Ok(())
}

#[test]
fn a_loop_in_the_viewer() -> Result<()> {
    // ANCHOR: viewer
    let a = Matrix::<f32>::placeholder(&[4096, 4096]).named("A");
    let start = Vector::placeholder(&[4096]).named("start");
    let v = fusemat::repeat(50, start, |_, v| {
        let w = a.dot(v).named("w");
        (&w / w.dot(&w).sqrt()).named("v")
    });
    let plan = Device::simulator().plan(&v)?;
    // ANCHOR_END: viewer
    let mut page = Page::default();
    page.show("loops", plan.to_string().split("\n\n").find(|part| part.starts_with("Loops")).unwrap());
    page.view(&plan);
    page.check("loop")
}

// ANCHOR: snapshot
#[test]
fn the_solve_stays_one_kernel() -> Result<()> {
    let a = Matrix::<f32>::placeholder(&[1_000_000, 2, 2]).named("A");
    let b = Vector::placeholder(&[1_000_000, 2]).named("b");
    let plan = Device::simulator().plan(&a.inv().dot(&b).named("x"))?;

    assert_eq!(plan.kernels().len(), 1);
    insta::assert_snapshot!("plan", plan);
    insta::assert_snapshot!("cuda", plan.kernels()[0].source());
    Ok(())
}
// ANCHOR_END: snapshot
