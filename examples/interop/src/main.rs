//! Calls functions on the data of nalgebra, glam and faer, with no copy and no `unsafe`.
//!
//!     cargo run --manifest-path examples/interop/Cargo.toml

use bytemuck::{cast_slice, cast_slice_mut};
use fusemat::ndarray::{ArrayView2, ArrayView3, ArrayViewMut2, ShapeBuilder, s};
use fusemat::{Device, Matrix, Result, Vector};
use glam::{Mat3, Vec3, Vec4};
use nalgebra::{Matrix3, Vector3};

fn main() -> Result<()> {
    nalgebra().and(glam()).and(faer()).map(|()| println!("all three agree"))
}

fn nalgebra() -> Result<()> {
    // ANCHOR: compile
    let (a, b) = (Matrix::<f64>::placeholder(&[1000, 3, 3]), Vector::placeholder(&[1000, 3]));
    let solve = Device::cpu().compile((&a, &b), &a.solve(&b))?; // plans and builds now
    // ANCHOR_END: compile

    // ANCHOR: nalgebra
    let a = vec![Matrix3::new(0.0, 2.0, 0.0, 0.0, 0.0, 4.0, 1.0, 0.0, 0.0); 50];
    let (b, mut x) = (vec![Vector3::new(2.0, 8.0, 3.0); 50], vec![Vector3::<f64>::zeros(); 50]);

    // nalgebra's matrices lie column by column, so the view swaps the last two axes.
    let by_columns = ArrayView3::<f64>::from_shape((a.len(), 3, 3), cast_slice(&a)).unwrap();
    let arguments = (by_columns.permuted_axes([0, 2, 1]), cast_slice::<_, f64>(&b));
    solve.call(arguments, cast_slice_mut::<_, f64>(&mut x))?;
    assert_eq!(x[49], Vector3::new(3.0, 1.0, 2.0));
    // ANCHOR_END: nalgebra
    Ok(())
}

fn glam() -> Result<()> {
    // ANCHOR: glam
    // A slice is row-major, so that of a column-major matrix is its transpose, and `t` turns it back for free.
    let (columns, v) = (Matrix::<f32>::placeholder(&[3, 3]), Vector::placeholder(&[1000, 3]));
    let turn = Device::cpu().compile((&columns, &v), &columns.t().dot(&v))?;

    let (rotation, points) = (Mat3::from_rotation_z(0.5), vec![Vec3::X; 20]);
    let mut vertices = vec![Vec4::W; 20];
    let mut xyzw = ArrayViewMut2::<f32>::from_shape((20, 4), cast_slice_mut(&mut vertices)).unwrap();
    turn.call((rotation.to_cols_array(), cast_slice::<_, f32>(&points)), &mut xyzw.slice_mut(s![.., ..3]))?;
    assert_eq!(vertices[19], (rotation * Vec3::X).extend(1.0)); // w is left as it was
    // ANCHOR_END: glam
    Ok(())
}

fn faer() -> Result<()> {
    // ANCHOR: faer
    let v = Vector::<f64>::placeholder(&[1000, 2]);
    let lengths = Device::cpu().compile(&v, &v.norm())?;

    // An owned `Mat` pads its columns and lends no slice of them all, so keep the numbers in a `Vec` and view it twice.
    let (mut storage, mut got) = (vec![0.0; 2 * 30], vec![0.0; 30]);
    let mut samples = faer::MatMut::from_column_major_slice_mut(&mut storage, 30, 2);
    (samples[(7, 0)], samples[(7, 1)]) = (3.0, 4.0);
    lengths.call(ArrayView2::from_shape((30, 2).f(), &storage).unwrap(), &mut got)?; // each row is a system
    assert_eq!(got[7], 5.0);

    // Or pass an owned one's columns, each of which is a slice.
    let owned = faer::Mat::from_fn(30, 2, |_, j| [5.0, 12.0][j]);
    let [x, y] = [(); 2].map(|()| fusemat::Scalar::<f64>::placeholder(&[1000]));
    let lengths = Device::cpu().compile((&x, &y), &Vector::from_scalars(&[&x, &y]).norm())?;
    lengths.call((owned.col_as_slice(0), owned.col_as_slice(1)), &mut got)?;
    assert_eq!(got[7], 13.0);
    // ANCHOR_END: faer
    Ok(())
}
