//! `take` and `scatter_add`.

use fusemat::FailureKind::{Breakdown, OutOfRange};
use fusemat::krylov::{self, Settings};
use fusemat::ndarray::{Array1, Array2, Array3, ArrayD, array};
use fusemat::{Device, ErrorKind, Matrix, Scalar, Vector};

use crate::{check, check_failing, common, numbers, positions};

#[test]
fn take_picks_along_the_last_axis() {
    let (points, index) = (numbers(1, &[11, 3]), positions(2, &[30, 4], 11));
    let expected = Array3::from_shape_fn((30, 4, 3), |(q, k, c)| points[[index[[q, k]] as usize, c]]);
    check(&Vector::new(&points).take(&Scalar::new(&index)), &expected);
    check(&(Vector::new(&points) * 2.0).take(&(Scalar::new(&index) + 0)), &(expected * 2.0));

    let (tables, index) = (numbers(3, &[30, 6]), positions(4, &[30, 5], 6));
    let expected = Array2::from_shape_fn((30, 5), |(b, k)| tables[[b, index[[b, k]] as usize]]);
    check(&Scalar::new(&tables).insert_batch_axis(1).take(&Scalar::new(&index)), &expected);
    let first = Vector::new(&index).at(0);
    check(&Vector::new(&tables).to_elements().take(&first), &expected.column(0).to_owned());

    let rows = numbers(5, &[2, 70]);
    check(&Vector::new(&rows).take(&Scalar::from(1)), &Array1::from_shape_fn(70, |j| rows[[1, j]]));
}

#[test]
fn a_wrong_index_fails_its_own_system() {
    let table = Scalar::<f64>::new(array![10.0, 20.0, 30.0])
        .fail_where(&Scalar::new(array![false, true, false]), Breakdown);
    let index = Scalar::new(array![2, -1, 3, i32::MAX, i32::MIN, 1, 0]);
    let failures = [[1], [2], [3], [4]].each_ref().map(|at| (at.to_vec(), OutOfRange));
    let mut failures: Vec<_> = failures.iter().map(|(at, kind)| (&at[..], *kind)).collect();
    failures.push((&[5], Breakdown));
    check_failing(&table.take(&index), &array![30.0, 0.0, 0.0, 0.0, 0.0, 0.0, 10.0], &failures);
    assert!(Device::cpu().eval_partial(&table.take(&index)).unwrap().0[[1]].is_nan());

    let empty = Vector::new(numbers(1, &[0, 2]));
    check_failing(&empty.take(&Scalar::new(array![0])), &array![[0.0, 0.0]], &[(&[0], OutOfRange)]);
    check(&empty.take(&Scalar::new(positions(1, &[0], 1))), &numbers(1, &[0, 2]));
}

fn scattered(values: &ArrayD<f64>, index: &ArrayD<i32>, len: usize) -> Array3<f64> {
    let mut sums = Array3::zeros((values.shape()[0], len, values.shape()[2]));
    values.indexed_iter().for_each(|(at, value)| sums[[at[0], index[[at[1]]] as usize, at[2]]] += value);
    sums
}

#[test]
fn scatter_add_sums_by_index() {
    for (outer, count, len) in [(2, 90, 5), (2, 90, 20), (1, 5000, 3), (1, 5000, 17), (3, 0, 20), (3, 0, 2)] {
        let (values, index) = (numbers(1, &[outer, count, 2]), positions(2, &[count], len));
        let sums = (Vector::new(&values) + 0.0).scatter_add(&Scalar::new(&index), len);
        check(&sums, &scattered(&values, &index, len));
    }
    for len in [3, 30] {
        let index = positions(3, &[100], 3);
        let counts = Array1::from_shape_fn(len, |j| index.iter().filter(|i| **i == j as i32).count() as i32);
        check(&Scalar::from(1).scatter_add(&Scalar::new(&index), len), &counts);
    }
}

#[test]
fn a_wrong_index_fails_all_the_sums_that_it_might_have_reached() {
    let values =
        Scalar::new(array![1.0, 2.0, 4.0]).fail_where(&Scalar::new(array![false, true, false]), Breakdown);
    let index = Scalar::new(array![[0, 1, 0], [0, 1, -1], [i32::MAX, 1, 0], [i32::MIN, 1, 17]]);
    for len in [2, 17] {
        let at: Vec<[usize; 2]> = (1..4).flat_map(|i| (0..len).map(move |j| [i, j])).collect();
        let kind = |at: &[usize; 2]| if at[1] == 1 { Breakdown } else { OutOfRange };
        let failures: Vec<_> =
            [(&[0, 1][..], Breakdown)].into_iter().chain(at.iter().map(|at| (&at[..], kind(at)))).collect();
        let mut expected = Array2::zeros((4, len));
        expected[[0, 0]] = 5.0;
        for (_, device) in common::devices() {
            let (got, status) = device.eval_partial(&values.scatter_add(&index, len)).unwrap();
            let found: Vec<_> = status.failures().collect();
            assert_eq!(found.iter().map(|f| (f.index(), f.kind())).collect::<Vec<_>>(), failures);
            assert_eq!(got[[0, 0]], expected[[0, 0]]);
        }
    }
    check(&values.slice_batch(0, 0..1).scatter_add(&Scalar::from(0), 0), &Array1::zeros(0));
}

#[test]
fn bits_repeat_at_any_number_of_threads() {
    let values = Scalar::new(numbers(1, &[200_000]).mapv(|x| (x + 0.1).powi(3) as f32));
    for (len, used) in [(4, 4), (100, 100), (100, 1), (150_000, 150_000)] {
        let sums = values.scatter_add(&Scalar::new(positions(2, &[200_000], used)), len);
        let [one, three] = [1, 3].map(|threads| Device::cpu().with_threads(threads).eval(&sums).unwrap());
        assert_eq!(one, three);
        assert!(sums.plan().unwrap().bytes() < 40 * (200_000 + len as u64));
    }
}

#[test]
fn a_function_takes_tables_and_indices_of_any_length() {
    let (table, index) = (Scalar::<f64>::placeholder(&[5]), Scalar::<i32>::placeholder(&[7]));
    let take = Device::cpu().compile((&table, &index), &table.take(&index)).unwrap();
    let mut picked = vec![0.0; 3];
    take.call((&[1.0, 2.0][..], &[1, 1, 0][..]), &mut picked).unwrap();
    assert_eq!(picked, [2.0, 2.0, 1.0]);
    let error = take.call((&[1.0, 2.0][..], &[1, 2, 0][..]), &mut picked).unwrap_err();
    assert!(error.to_string().contains("out of range"), "{error}");
}

#[test]
fn a_pattern_takes_new_values_and_a_closure_preconditions() {
    let pattern = Matrix::csr(2, 2, &[0, 2, 5], &[0, 1, 1, 0, 1], &Vector::ones(5));
    let a = pattern.named("a").with_values(&Vector::new(array![4e6, 1.0, 1.0, 1.0, 2.0]));
    check(&a, &array![[4e6, 1.0], [1.0, 3.0]]);
    assert_eq!(pattern.with_values(&Vector::ones(4)).shape().unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(
        Matrix::<f64>::eye(2).with_values(&Vector::ones(2)).shape().unwrap_err().kind(),
        ErrorKind::Argument
    );

    let (exact, b) = (a.clone(), a.dot(&Vector::new(array![1.0, 2.0])));
    let settings = Settings::new().jacobi(true).preconditioner(move |r: &Vector<f64>| exact.solve(r));
    let apply = |v: &Vector<f64>| a.dot(v);
    for solution in [krylov::cg(apply, &b, &settings), krylov::bicgstab(apply, &b, &settings)] {
        let (x, steps) = fusemat::internals::interpreter().eval((&solution.x, &solution.iterations)).unwrap();
        common::assert_close(&x, &array![1.0, 2.0], 8.0, "preconditioned");
        assert_eq!(steps[[]], 1.0);
    }
    assert!(krylov::bicg(&a, &b, &settings).x.shape().unwrap_err().to_string().contains("transpose"));
}
