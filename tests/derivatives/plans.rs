//! What derivatives cost.

use fusemat::ndarray::{Array, array};
use fusemat::{Algorithm, Device, Matrix, Scalar, Structure, Vector, grad, iterate, repeat};

use crate::common::*;
use crate::harness::M;

#[test]
fn a_loss_through_a_solve_takes_one_factorisation_and_one_kernel() {
    for (n, device) in
        [2, 8, 17, 32].into_iter().flat_map(|n| compiled_devices().map(move |device| (n, device)))
    {
        let x = (Matrix::<f64>::placeholder(&[1000, n, n]), Vector::placeholder(&[1000, n]));
        for (structure, algorithm) in
            [(None, Algorithm::Lu), (Some(Structure::PositiveDefinite), Algorithm::Cholesky)]
        {
            let (loss, (da, db)) =
                grad(&x, |(a, b)| structure.map_or(a.clone(), |s| a.assume(s)).solve(b).norm());
            let plan = device.plan((&loss, &da, &db)).unwrap();
            assert_eq!((plan.kernels().len(), plan.algorithms()), (1, vec![algorithm]), "{plan}");
        }
    }
}

#[test]
fn bands_and_patterns_cost_their_entries() {
    const N: usize = 100_000;
    let (v, s) = (Vector::<f64>::placeholder(&[N]), Scalar::from(2.0));
    let (indptr, indices): (Vec<_>, Vec<_>) = ((0..=N).collect(), (0..N).map(|i| i * 7 % N).collect());
    type Build<'a> = &'a dyn Fn(&Vector<f64>) -> M;
    let matrices: [Build; 2] =
        [&|v| Matrix::tridiagonal(v, &v.exp(), &-v), &|v| Matrix::csr(N, N, &indptr, &indices, v)];
    let tridiagonal = grad(&v, |v| matrices[0](v).solve(v).norm()).1;
    let mut gradients = vec![tridiagonal];
    for matrix in matrices {
        let operator = |(v, s): &(Vector<f64>, Scalar<f64>)| {
            (matrix(v) * s + Matrix::eye(N)).assume(Structure::Symmetric)
        };
        let (_, (dv, ds)) =
            grad(&(v.clone(), s.clone()), |x| repeat(2, x.0.clone(), |_, y| operator(x).dot(y)).norm());
        gradients.push(dv * ds);
    }
    everywhere(|device, name| {
        for plan in gradients.iter().map(|gradient| device.plan(gradient).unwrap()) {
            assert!(plan.flops() < 500 * N as u64 && plan.bytes() < 8000 * N as u64, "{name}: {plan}");
        }
    });
}

#[test]
fn iterate_keeps_nothing_for_the_steps_that_it_might_take() {
    let x = Scalar::new(Array::from_shape_fn(100, |k| 2f64.powi(k as i32)));
    let (_, g) = grad(&x, |x| iterate(1_000_000_000, x.clone(), |x| x.le(1.0), |x| x / 2.0).0);
    let plan = Device::cpu().plan(&g).unwrap();
    assert_eq!((plan.kernels().len(), plan.bytes()), (1, 1600), "{plan}");
    assert_eq!(
        Device::cpu().eval(&g).unwrap(),
        Array::from_shape_fn(100, |k| 0.5f64.powi(k as i32)).into_dyn()
    );
}

#[test]
fn stored_states_run_in_chunks_or_are_refused() {
    let x = Scalar::new(Array::linspace(0.0, 1.0, 64));
    let (_, g) = grad(&x, |x| repeat(100, x.clone(), |_, x| x.sin()));
    assert!(g.plan().unwrap().to_string().contains("Loops keep 51.20 kB of their steps"));
    for (name, device) in devices() {
        assert_close(
            &device.with_memory_limit(16 << 10).eval(&g).unwrap(),
            &device.eval(&g).unwrap(),
            64.0,
            name,
        );
        assert!(device.with_memory_limit(600).eval(&g).unwrap_err().to_string().contains("out of memory"));
    }
}

#[test]
fn a_long_chain_of_selects_is_differentiated_at_once() {
    let chain =
        |depth: usize, w: &Scalar<f64>| (0..depth).fold(w.clone(), |x, _| x.gt(0.0).select(&x + w, 1.0));
    let w = Scalar::new(array![1.0, -1.0]);
    assert_eq!(grad(&w, |w| chain(5000, w)).1.shape().unwrap(), [2]);
    crate::harness::check(&grad(&w, |w| chain(30, w)).1, &array![31.0, 1.0], 0.0);
}
