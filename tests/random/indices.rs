//! Layout and indices. Each goes out of the program's batch and back into it.

use fusemat::ndarray::{ArrayD, Axis, arr0};
use fusemat::{Real, Scalar, Tensor, Vector};

use crate::common::Dense;
use crate::draw::{Draw, Term, number, real, scaled, spread};
use crate::step;

/// The position of the first largest entry.
fn argmax(v: &Dense) -> usize {
    (0..v.len()).fold(0, |best, k| if v[k] > v[best] { k } else { best })
}

impl<T: Real> Draw<T> {
    pub fn indexed<const R: usize>(&mut self, rows: usize, cols: usize) -> Option<Term<T, R>> {
        let (x, y) = (self.any::<R>(rows, cols), self.any::<R>(rows, cols));
        let (batch, len) = (x.plain.systems.shape().to_vec(), [2, 3, 20][self.rng.usize(..3)]);
        let (v, last) = (self.input::<1>(2, 1), |x: &Tensor<T, R>| x.shape().unwrap().len() - R - 1);
        match self.rng.usize(..9) {
            0 if batch.len() > 1 => {
                let turned = [&batch[1..], &batch[..1]].concat();
                step!(self, [x] => (x.move_batch_axis(0, batch.len() - 1).reshape_batch(&[batch.iter().product()]) * T::one())
                    .reshape_batch(&turned).move_batch_axis(batch.len() - 1, 0), Some(x.clone()))
            }
            1 => {
                step!(self, [x, y] => { let both = Tensor::stack(&[x, y]); both.max_batch_axis(last(&both)) },
                Some(x.zip_map(y, f64::max)))
            }
            2 => {
                step!(self, [x, y, v] => Tensor::stack(&[x, y]).take(&v.argmax()), Some([x, y][argmax(v)].clone()),
                |failed| failed[argmax(v)])
            }
            3 => step!(self, [x, v] => {
                let sums = spread(x).scatter_add(&v.argmin().insert_batch_axis(v.shape().unwrap().len() - 1), len);
                let weighed = scaled(&sums, &(Scalar::arange(len) + T::one()));
                weighed.sum_batch_axis(last(&weighed))
            }, Some(x * (1 + argmax(&-v)) as f64); len),
            // `y` cancels within the sum, and is added back so that the reference allows for its rounding.
            4 => step!(self, [x, y] => {
                let wide = scaled(&spread(x), &Scalar::arange(len)) + spread(y);
                let centred = &wide - spread(&wide.min_batch_axis(last(&wide)));
                centred.sum_batch_axis(last(&wide)) / real::<T>((len * (len - 1) / 2) as f64) + y
            }, Some(x.abs() + y); len),
            5 => {
                let s = self.input::<0>(1, 1);
                let knots = Vector::from_elements(&(Scalar::arange(len) / real::<T>(16.0)));
                step!(self, [x, s] => scaled(x, &knots.searchsorted(s).cast()),
                    Some(x * (0..len).filter(|k| (*k as f64) < s[0] * 16.0).count() as f64); len)
            }
            6 => {
                let a = self.matrix(2, 3);
                let s = step!(self, [a] => a.t().flatten().reshape(2, 3).row(0).mean(),
                    number((a[(0, 0)] + a[(1, 0)] + a[(0, 1)]) / 3.0))?;
                step!(self, [x, s] => scaled(x, s), Some(x * s[0]))
            }
            7 if batch.first().is_some_and(|first| *first > 0) => {
                let Term { tensor, plain } = x;
                let at = self.rng.usize(..batch[0]);
                let picked = tensor.move_batch_axis(0, batch.len() - 1).take(&Scalar::new(arr0(at as i32)));
                let failures = plain.failures.index_axis(Axis(0), at).to_owned();
                self.term(format!("take {at} of axis 0"), picked, &[&plain], failures, &|x: &[ArrayD<
                    Dense,
                >]| {
                    Some(x[0].index_axis(Axis(0), at).to_owned())
                })
            }
            _ => step!(self, [x] => x.broadcast_batch(&batch), Some(x.clone())),
        }
    }
}
