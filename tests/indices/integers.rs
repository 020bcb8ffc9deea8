//! `i32` tensors, and the searches that give them.

use fusemat::ndarray::{Array1, Array2, Zip, array};
use fusemat::{Real, Scalar, Vector};

use crate::{check, numbers};

#[test]
fn arithmetic_wraps() {
    let ends = [i32::MAX, i32::MIN, -1, 0, 46_341, -2_000_000_011, 7];
    let [a, b] = [0, 1].map(|side| Array2::from_shape_fn((7, 7), |(i, j)| ends[[i, j][side]]));
    let expected = Zip::from(&a).and(&b).map_collect(|a, b| {
        let z = a.wrapping_mul(*b).wrapping_add(*a).wrapping_sub(b.wrapping_neg()).wrapping_mul(3);
        if z < *a { z.max(*b) } else { z.min(5) }
    });
    let (x, y) = (Vector::new(a), Vector::new(b));
    let z = 3 * (&x * &y + &x - -&y);
    let z = z.lt(&x).select(z.maximum(&y), z.minimum(5));
    check(&z, &expected);
    // Beside `f64`, a vector's integer lanes are 64 bits wide.
    check(&z.cast::<f64>(), &expected.mapv(f64::from));
    check(
        &z.sum(),
        &expected
            .rows()
            .into_iter()
            .map(|row| row.fold(0, |a: i32, b| a.wrapping_add(*b)))
            .collect::<Array1<_>>(),
    );
}

fn casts<T: Real>() {
    let reals = array![f64::NAN, f64::INFINITY, -1e30, 2147483648.0, -2147483648.0, 2147483520.0, -1.9, 0.9];
    let x = Scalar::new(reals.mapv(|x| T::from(x).unwrap()));
    check(&x.cast::<i32>(), &reals.mapv(|x| x as i32));
    check(&x.gt(T::zero()).cast::<i32>(), &reals.mapv(|x| i32::from(x > 0.0)));
}

#[test]
fn casts_are_rusts() {
    casts::<f32>();
    casts::<f64>();
}

#[test]
fn arange_is_never_stored() {
    let grid =
        Scalar::<f64>::arange(30).insert_batch_axis(1) * 100.0 + Scalar::arange(20).slice_batch(0, 3..20);
    check(&grid, &Array2::from_shape_fn((30, 17), |(i, j)| (100 * i + j + 3) as f64));
    assert_eq!((grid.plan().unwrap().kernels().len(), grid.plan().unwrap().bytes()), (1, 30 * 17 * 8));
    check(&Vector::from_elements(&Scalar::<i32>::arange(3)), &array![0, 1, 2]);
    check(&Scalar::<i32>::arange(5000).sum_batch(), &fusemat::ndarray::arr0(4999 * 2500));
}

#[test]
fn the_first_extreme_or_nan_is_found() {
    let (nan, inf) = (f64::NAN, f64::INFINITY);
    let v = Vector::new(array![
        [2.0, 1.0, 1.0, 2.0],
        [0.0, -inf, nan, nan],
        [inf, inf, inf, inf],
        [1.0, 2.0, 3.0, 0.0]
    ]);
    check(&Vector::from_scalars(&[&v.argmin(), &v.argmax()]), &array![[1, 0], [2, 2], [0, 0], [3, 2]]);
    let long = Vector::new(Array1::from_shape_fn(20_000, |i| -(i as i32 % 12_345)));
    assert_eq!(long.argmin().eval().unwrap()[[]], 12_344);
}

#[test]
fn searchsorted_counts_the_entries_below() {
    for len in [0, 1, 16, 17, 45] {
        let mut knots = numbers(len as u64, &[3, len]);
        knots.rows_mut().into_iter().for_each(|mut row| row.as_slice_mut().unwrap().sort_by(f64::total_cmp));
        let x = Array1::from_iter((-10..=10).map(f64::from).chain([f64::NAN]));
        let below = |(i, j): (usize, usize)| (0..len).filter(|k| knots[[i, *k]] < x[j]).count() as i32;
        let found = Vector::new(&knots).insert_batch_axis(1).searchsorted(&Scalar::new(&x));
        check(&found, &Array2::from_shape_fn((3, x.len()), below));
        assert!(!found.plan().unwrap().to_string().contains("status"), "its indices need no check");
    }
}
