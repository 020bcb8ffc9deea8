//! Draws a program and its reference together, from the result down. Here are the operations of every rank.

use std::any::Any;
use std::marker::PhantomData;

use fusemat::ndarray::{ArrayD, Axis, Slice, arr0, concatenate};
use fusemat::{Device, Real, Scalar, Tensor};

use crate::common::{Dense, epsilon};
use crate::plain::{Kinds, Plain, Reference};

/// What a program's sizes, batch and depth are drawn from.
pub struct Scale {
    sizes: &'static [usize],
    batches: &'static [&'static [usize]],
    depths: &'static [usize],
}

/// Small orders, and now and then one that another mapping takes.
pub const FULL: Scale = Scale {
    sizes: &[1, 2, 2, 3, 3, 3, 4, 4, 5, 6, 8, 9, 17],
    batches: &[&[], &[1], &[3], &[3], &[9], &[37], &[2, 3], &[3, 2], &[2, 2, 2], &[0], &[2, 0]],
    depths: &[2, 3, 4],
};

/// Programs that are cheap enough to run by the thousand.
pub const SMALL: Scale = Scale {
    sizes: &[1, 2, 2, 2, 3, 3],
    batches: &[&[], &[1], &[3], &[3], &[3], &[5], &[5], &[2, 3], &[2, 3], &[2, 2], &[0]],
    depths: &[1, 2, 2],
};

#[derive(Clone)]
pub struct Term<T, const R: usize> {
    pub tensor: Tensor<T, R>,
    pub plain: Plain,
}

/// A term of any rank that has been drawn, and the check of it alone.
pub struct Part {
    term: Box<dyn Any>,
    pub text: String,
    #[allow(clippy::type_complexity, reason = "it is used once")]
    pub check: Box<dyn Fn(&Device) -> Result<(), String>>,
}

pub struct Draw<T> {
    pub rng: fastrand::Rng,
    /// Operands come before their uses.
    pub parts: Vec<Part>,
    /// Where a part of the program is computed ahead of the rest.
    pub device: Device,
    /// Whether it sums thousands of systems, which are too many to run one by one.
    pub has_long_batch: bool,
    /// Few, so that terms can be shared.
    sizes: [usize; 2],
    /// Every term's batch broadcasts to it.
    batch: &'static [usize],
    depth: usize,
    element: PhantomData<T>,
}

/// `step!(draw, [a, b] => a.dot(b), Some(a * b))` is the term that has that tensor and that reference. In the first
/// expression the names are the terms' tensors; in the second, one system of each.
///
/// A system fails if any of its operands has. With `, |[a_failed, b_failed]| kinds` after the reference, those say.
#[macro_export]
macro_rules! step {
    ($draw:expr, [$($name:ident),*] => $tensor:expr, $reference:expr $(; $($detail:ident),*)?) => {
        $crate::step!($draw, [$($name),*] => $tensor, $reference, |all| all.iter().fold(0, |any, kinds| any | kinds)
            $(; $($detail),*)?)
    };
    ($draw:expr, [$($name:ident),*] => $tensor:expr, $reference:expr, |$kinds:pat_param| $failure:expr
        $(; $($detail:ident),*)?) => {{
        #[allow(unused_variables, reason = "the tensor may have been made of them beforehand")]
        let tensor = { $(let $name = &$name.tensor;)* $tensor };
        let text = stringify!($tensor).to_string() $($(+ &format!(", {}: {:?}", stringify!($detail), $detail))*)?;
        let inputs: &[&$crate::plain::Plain] = &[$(&$name.plain),*];
        #[allow(unused_variables, irrefutable_let_patterns, reason = "a rule names only what it needs")]
        let failures = $crate::plain::each_failure(inputs, &|systems, kinds| {
            let ([$($name),*], $kinds) = (systems, kinds) else { unreachable!() };
            $failure
        });
        $draw.term(text, tensor, inputs, failures, &|inputs| {
            $crate::plain::each_system(inputs, &|systems| {
                #[allow(unused_variables, reason = "an operand may matter only for its failures")]
                let [$($name),*] = systems else { unreachable!() };
                $reference
            })
        })
    }};
}

pub fn number(x: f64) -> Option<Dense> {
    Some(Dense::from_element(1, 1, x))
}

pub fn real<T: Real>(x: f64) -> T {
    T::from(x).unwrap()
}

impl<T: Real> Draw<T> {
    pub fn new(seed: u64, scale: &Scale, device: &Device) -> Draw<T> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let sizes = [(); 2].map(|()| *rng.choice(scale.sizes).unwrap());
        let (batch, depth) = (*rng.choice(scale.batches).unwrap(), *rng.choice(scale.depths).unwrap());
        Draw {
            rng,
            parts: Vec::new(),
            device: device.clone(),
            has_long_batch: false,
            sizes,
            batch,
            depth,
            element: PhantomData,
        }
    }

    pub fn size(&mut self) -> usize {
        self.sizes[self.rng.usize(..2)]
    }

    /// A constant that `f32` holds exactly.
    pub fn constant(&mut self) -> f64 {
        [-2.0, -1.0, 0.0, 0.5, 1.0, 1.0, 2.0, 3.25][self.rng.usize(..8)]
    }

    /// Pairs a tensor with the reference `f`, unless that cannot vouch for it.
    pub fn term<const R: usize>(
        &mut self,
        text: String,
        tensor: Tensor<T, R>,
        inputs: &[&Plain],
        failures: ArrayD<Kinds>,
        f: Reference,
    ) -> Option<Term<T, R>> {
        let operands: String = inputs.iter().map(|input| format!(" {}", input.text)).collect();
        let text = format!("{{{}{operands}}}", text.split_whitespace().collect::<Vec<_>>().join(" "));
        let shape = tensor.shape().unwrap();
        let side = |axis: usize| shape.get(shape.len() - R + axis).copied().unwrap_or(1);
        let plain = Plain::derive((text, (side(0), side(1)), R, epsilon::<T>()), inputs, f)?;
        let term = Term { tensor, plain: Plain { failures, ..plain } };
        let Term { tensor, plain } = term.clone();
        let check = move |device: &Device| {
            let (got, status) = device.eval_partial(&tensor).map_err(|error| error.to_string())?;
            plain.check(&got, &status, 0)
        };
        self.parts.push(Part {
            term: Box::new(term.clone()),
            text: term.plain.text.clone(),
            check: Box::new(check),
        });
        Some(term)
    }

    /// Data over some of the batch's axes, laid out forwards, transposed, backwards or with gaps.
    pub fn input<const R: usize>(&mut self, rows: usize, cols: usize) -> Term<T, R> {
        let mut batch = self.batch[self.rng.usize(..=self.batch.len()) * self.rng.usize(..2)..].to_vec();
        batch.iter_mut().filter(|_| self.rng.usize(..6) == 0).for_each(|extent| *extent = 1);
        let mut system = |_| Dense::from_fn(rows, cols, |_, _| f64::from(2.0 * self.rng.f32() - 1.0));
        let plain = Plain::exact(ArrayD::from_shape_fn(batch, &mut system), (rows, cols), R);
        let mut array = plain.array().mapv(real::<T>);
        match self.rng.usize(..5) {
            0 => array = array.t().as_standard_layout().into_owned().reversed_axes(),
            1 if array.ndim() > 0 => {
                let axis = Axis(self.rng.usize(..array.ndim()));
                array.invert_axis(axis);
                array = array.as_standard_layout().into_owned();
                array.invert_axis(axis);
            }
            2 if array.ndim() > 0 => {
                let len = array.len_of(Axis(0)) as isize;
                array = concatenate![Axis(0), array, array.mapv(|_| T::nan())];
                array.slice_axis_inplace(Axis(0), Slice::from(..len));
            }
            _ => {}
        }
        let text = format!("input {:?} by {:?}", array.shape(), array.strides());
        self.term(text, Tensor::new(array).named("x"), &[], plain.failures.clone(), &|_| {
            Some(plain.systems.clone())
        })
        .unwrap()
    }

    pub fn matrix(&mut self, rows: usize, cols: usize) -> Term<T, 2> {
        self.any(rows, cols)
    }

    pub fn vector(&mut self, len: usize) -> Term<T, 1> {
        self.any(len, 1)
    }

    pub fn scalar(&mut self) -> Term<T, 0> {
        self.any(1, 1)
    }

    /// An earlier term, a new operation or an input.
    pub fn any<const R: usize>(&mut self, rows: usize, cols: usize) -> Term<T, R> {
        let earlier = self.parts.iter().filter_map(|part| part.term.downcast_ref::<Term<T, R>>());
        let earlier: Vec<_> =
            earlier.filter(|term| term.plain.core == (rows, cols) && term.plain.text.len() < 4000).collect();
        if self.rng.usize(..4) == 0
            && let Some(term) = self.rng.choice(earlier)
        {
            return term.clone();
        }
        let Some(depth) = self.depth.checked_sub(1) else { return self.input(rows, cols) };
        self.depth = depth;
        let term = (0..4).find_map(|_| self.operation(rows, cols));
        self.depth += 1;
        let term = term.unwrap_or_else(|| self.input(rows, cols));
        assert_eq!(term.plain.core, (rows, cols), "the core of {}", term.plain.text);
        term
    }

    fn operation<const R: usize>(&mut self, rows: usize, cols: usize) -> Option<Term<T, R>> {
        let term: Box<dyn Any> = match (self.rng.usize(..24), R) {
            (21.., _) => return self.indexed(rows, cols),
            (0 | 1, _) => return self.unary(rows, cols),
            (2..=4, _) => return self.binary(rows, cols),
            (5, _) => return self.over_the_batch(rows, cols),
            (6, _) => return self.looped(rows, cols),
            (7 | 8, _) => return self.failing(rows, cols),
            (9, _) => return self.computed(rows, cols),
            (10, _) => return self.extreme(rows, cols),
            (_, 0) => Box::new(self.scalar_operation()?),
            (_, 1) => Box::new(self.vector_operation(rows)?),
            _ => Box::new(self.matrix_operation(rows, cols)?),
        };
        Some(*term.downcast().unwrap())
    }

    fn computed<const R: usize>(&mut self, rows: usize, cols: usize) -> Option<Term<T, R>> {
        let (x, device) = (self.any::<R>(rows, cols), self.device.clone());
        step!(self, [x] => device.compute(x).unwrap(), Some(x.clone()))
    }

    fn unary<const R: usize>(&mut self, rows: usize, cols: usize) -> Option<Term<T, R>> {
        let (x, c, k) = (self.any::<R>(rows, cols), self.constant(), self.rng.i32(-2..5));
        match self.rng.usize(..19) {
            0 if self.rng.bool() => match self.rng.usize(..7) {
                0 => step!(self, [x] => x.atan().tan(), Some(x.clone())),
                1 => step!(self, [x] => x.sin().asin(), Some(x.map(|x| x.sin().asin()))),
                2 => step!(self, [x] => x.sinh() / x.cosh(), Some(x.map(|x| x.sinh() / x.cosh()))),
                3 => step!(self, [x] => x.cbrt(), Some(x.map(f64::cbrt))),
                4 => step!(self, [x] => x.exp_m1().abs().ln_1p(), Some(x.map(|x| x.exp_m1().abs().ln_1p()))),
                5 => step!(self, [x] => x.erf() + x.erfc() + x, Some(x.add_scalar(1.0))),
                _ => {
                    step!(self, [x] => x.clamp(-T::one(), T::one()).hypot(x), Some(x.map(|x| x.clamp(-1.0, 1.0).hypot(x))))
                }
            },
            0 => step!(self, [x] => -x, Some(-x)),
            1 => step!(self, [x] => x.abs(), Some(x.abs())),
            2 => step!(self, [x] => x.signum(), Some(x.map(f64::signum))),
            3 => step!(self, [x] => x.floor(), Some(x.map(f64::floor))),
            4 => step!(self, [x] => x.round(), Some(x.map(f64::round))),
            5 => step!(self, [x] => x.abs().sqrt(), Some(x.abs().map(f64::sqrt))),
            6 => step!(self, [x] => x.exp(), Some(x.map(f64::exp))),
            7 => step!(self, [x] => x.abs().ln(), Some(x.abs().map(f64::ln))),
            8 => step!(self, [x] => x.sin(), Some(x.map(f64::sin))),
            9 => step!(self, [x] => x.cos().acos(), Some(x.map(|x| x.cos().acos()))),
            10 => step!(self, [x] => x.tanh(), Some(x.map(f64::tanh))),
            11 => step!(self, [x] => x.powi(k), Some(x.map(|x| x.powi(k))); k),
            12 => step!(self, [x] => x.abs().powf(real::<T>(c)), Some(x.map(|x| x.abs().powf(c))); c),
            13 => step!(self, [x] => x.cast::<f64>().cos().cast::<T>(), Some(x.map(f64::cos))),
            14 => step!(self, [x] => x + real::<T>(c), Some(x.add_scalar(c)); c),
            15 => step!(self, [x] => x / real::<T>(c), Some(x / c); c),
            16 => step!(self, [x] => scaled(x, &Scalar::from(real::<T>(c))), Some(x * c); c),
            17 => step!(self, [x] => x.opaque(), Some(x.clone())),
            _ => step!(self, [x] => x * real::<T>(c), Some(x * c); c),
        }
    }

    fn binary<const R: usize>(&mut self, rows: usize, cols: usize) -> Option<Term<T, R>> {
        let (x, y) = (self.any::<R>(rows, cols), self.any::<R>(rows, cols));
        match self.rng.usize(..12) {
            0..=2 => step!(self, [x, y] => x + y, Some(x + y)),
            3..=4 => step!(self, [x, y] => x - y, Some(x - y)),
            5 => step!(self, [x, y] => x * y, Some(x.component_mul(y))),
            6 => step!(self, [x, y] => x / y, Some(x.component_div(y))),
            7 => step!(self, [x, y] => x.atan2(y), Some(x.zip_map(y, f64::atan2))),
            8 => step!(self, [x, y] => x.maximum(y), Some(x.zip_map(y, f64::max))),
            9 => step!(self, [x, y] => x.minimum(y), Some(x.zip_map(y, f64::min))),
            10 => step!(self, [x, y] => (x.lt(y) & !y.le(T::zero())).select(-x, y),
                Some(x.zip_map(y, |x, y| if x < y && y > 0.0 { -x } else { y }))),
            _ => {
                step!(self, [x, y] => ((x.ge(y) | x.eq(T::one())) & x.ne(y) & y.is_finite()).select(x, T::one()),
                Some(x.zip_map(y, |x, y| if x > y || x == 1.0 { x } else { 1.0 })))
            }
        }
    }

    /// Each leaves a batch that still broadcasts to the program's.
    fn over_the_batch<const R: usize>(&mut self, rows: usize, cols: usize) -> Option<Term<T, R>> {
        let Term { tensor, plain } = self.any::<R>(rows, cols);
        let axis = self.rng.choice(0..plain.systems.ndim())?;
        let (along, zero) = (Axis(axis), Dense::zeros(rows, cols));
        let len = plain.systems.len_of(along);
        let at = self.rng.usize(..=len);
        let (choice, either) = (self.rng.usize(..4), |any: &Kinds, kinds: &Kinds| any | kinds);
        let range = [0..len, 0..len, at..len, at..at + 1][choice].clone();
        let part = Slice::from(range.clone());
        match choice {
            0 => {
                let failures = arr0(plain.failures.fold(0, |any, kinds| any | kinds)).into_dyn();
                self.term("sum_batch".into(), tensor.sum_batch(), &[&plain], failures, &|x| {
                    Some(arr0(x[0].fold(zero.clone(), |sum, x| sum + x)).into_dyn())
                })
            }
            1 | 2 => self.term(
                format!("sum_batch_axis({axis}) of {range:?}"),
                if choice == 1 { tensor } else { tensor.slice_batch(axis, range) }
                    .sum_batch_axis(axis)
                    .insert_batch_axis(axis),
                &[&plain],
                plain.failures.slice_axis(along, part).fold_axis(along, 0, either).insert_axis(along),
                &|x| {
                    Some(
                        x[0].slice_axis(along, part)
                            .fold_axis(along, zero.clone(), |sum, x| sum + x)
                            .insert_axis(along),
                    )
                },
            ),
            _ if at == len => None,
            _ => self.term(
                format!("slice_batch({axis}, {at})"),
                tensor.slice_batch(axis, range),
                &[&plain],
                plain.failures.slice_axis(along, part).to_owned(),
                &|x| Some(x[0].slice_axis(along, part).to_owned()),
            ),
        }
    }
}

/// The tensor with one more batch axis at the end, to meet what has been moved there from a core.
pub fn spread<T: Real, const R: usize>(x: &Tensor<T, R>) -> Tensor<T, R> {
    x.insert_batch_axis(x.shape().unwrap().len() - R)
}

fn recast<T: Real, const R: usize, const S: usize>(x: &Tensor<T, R>) -> Tensor<T, S> {
    (x as &dyn Any).downcast_ref().cloned().unwrap()
}

/// `x * s`, which each rank has, but no function that is generic in its rank.
pub fn scaled<T: Real, const R: usize>(x: &Tensor<T, R>, s: &Scalar<T>) -> Tensor<T, R> {
    match R {
        0 => recast(&(recast::<T, R, 0>(x) * s)),
        1 => recast(&(recast::<T, R, 1>(x) * s)),
        _ => recast(&(s * recast::<T, R, 2>(x))),
    }
}

/// `mask.select(x, y)`, likewise.
pub fn chosen<T: Real, const R: usize>(
    mask: &Scalar<bool>,
    x: &Tensor<T, R>,
    y: &Tensor<T, R>,
) -> Tensor<T, R> {
    match R {
        0 => recast::<T, 0, R>(&mask.select(recast::<T, R, 0>(x), recast::<T, R, 0>(y))),
        1 => recast::<T, 1, R>(&mask.select(recast::<T, R, 1>(x), recast::<T, R, 1>(y))),
        _ => recast::<T, 2, R>(&mask.select(recast::<T, R, 2>(x), recast::<T, R, 2>(y))),
    }
}
