//! The calls that users make.

use std::iter;
use std::sync::Arc;

use super::cotangent::gather;
use super::edits::Edits;
use super::expr::Expr;
use super::forward::Forward;
use super::guards::Cotangent;
use super::region::Region;
use super::reverse::Reverse;
use crate::graph::{Core, Course, Extent, Loop, Node, Op, Type};
use crate::tensor::state::{lengths, members, with_members};
use crate::tensor::{Call, Field, Value};
use crate::{ErrorKind, Matrix, Real, Scalar, State, Vector};

/// The most operations of a Jacobian whose columns are written side by side. Beyond it a scan goes through them.
const UNROLLED_OPERATIONS: usize = 1200;
/// So many columns are written side by side in any case.
const UNROLLED_COLUMNS: usize = 8;

/// A closure that has been traced.
struct Traced {
    edits: Edits,
    x: Vec<Expr>,
    y: Vec<Expr>,
}

impl Traced {
    #[track_caller]
    fn new<X: State, Y: State>(name: &'static str, x: &X, f: impl FnOnce(&X) -> Y) -> (Traced, Y) {
        let edits = Edits::new(Call::new(name, &[]));
        let variable = |x: &Value| edits.traced(edits.first, &edits.expr(x.densified(edits.call)));
        let variables: Vec<Expr> = members(x).iter().map(variable).collect();
        let y = f(&with_members(x, variables.iter().map(|x| x.value.clone())));
        (Traced { x: variables, y: members(&y).into_iter().map(|y| edits.expr(y)).collect(), edits }, y)
    }

    /// The first mistake among the variables and the results.
    fn mistake(&self) -> Option<Value> {
        self.x.iter().chain(&self.y).find(|value| value.node().is_none()).map(|mistake| mistake.value.clone())
    }

    /// The region below some results, whose variables are traced under `id`.
    fn region(id: u64, results: &[Expr]) -> Region {
        Region::new(results, |node| {
            let is_variable = node.op == Op::Traced { id };
            (is_variable || node.newest < id).then_some(is_variable)
        })
    }

    /// The `given` tangents or cotangents of the `values` of `like`, or the mistake that they do not suit them.
    fn suited<S: State>(
        &self,
        what: &str,
        given: &S,
        (like, values): (&S, &[Expr]),
    ) -> Result<Vec<Expr>, Value> {
        let call = self.edits.call;
        self.mistake().map_or(Ok(()), Err)?;
        if lengths(given) != lengths(like) {
            return Err(call.mistake(ErrorKind::Shape, format!("a `Vec` in the {what} has the wrong length")));
        }
        let suit = |(given, value): (Value, &Expr)| {
            let (own, ty) = (&given.node().map_err(|_| given.clone())?.ty, value.ty());
            if own.core.densified() != ty.core.densified() || Type::broadcast([own, &ty]) != Some(ty.batch) {
                let fault = format!(
                    "a {what} of shape {given} does not suit a value of shape {}",
                    value.value.with_rank(given.rank)
                );
                return Err(call.mistake(ErrorKind::Shape, fault));
            }
            Ok(self.edits.expr(given))
        };
        members(given).into_iter().zip(values).map(suit).collect()
    }

    /// The tangents of the results, given those of the variables.
    fn tangents(&self, dx: &[Expr]) -> Vec<Expr> {
        let seed = |node: &Arc<Node>| {
            let position = self.x.iter().position(|x| x.node().is_some_and(|x| Arc::ptr_eq(x, node)))?;
            Some(dx[position].clone())
        };
        let region = Traced::region(self.edits.first, &self.y);
        let forward = Forward::run(&self.edits, &region, &seed);
        self.y
            .iter()
            .map(|y| y.node().map_or(y.clone(), |node| inheriting(forward.conformed(node), y)))
            .collect()
    }

    /// The cotangents of the variables, given those of the results.
    ///
    /// Users pair a cotangent c with a tangent t as Re Σ c̄·t. Between these two conjugates it is Re Σ c·t, under which
    /// the transpose of a complex product or solve conjugates nothing.
    fn cotangents(&self, dy: &[Expr]) -> Vec<Expr> {
        let seed = |(y, dy): (&Expr, &Expr)| {
            (y.clone(), Cotangent::new(inheriting(dy.conj(), y).broadcast(y.value.batch())))
        };
        let region = Traced::region(self.edits.first, &self.y);
        let mut reached = Reverse::run(&self.edits, &region, None, self.y.iter().zip(dy).map(seed));
        let cotangent = |x: &Expr| {
            let (own, ty) = (reached.extract_if(.., |(node, _)| x.of(node.clone()).is(x)), x.ty());
            let sum = gather(own.flat_map(|(_, terms)| terms).collect(), &ty, true);
            let dx = sum.map_or_else(|| x.zeros(&ty), |sum| sum.zeroed().conformed(&ty).conj());
            let is_of_its_systems =
                |y: &&Expr| Type::broadcast([&y.ty(), &ty]).is_some_and(|batch| batch == ty.batch);
            self.y.iter().filter(is_of_its_systems).fold(dx, inheriting)
        };
        self.x.iter().map(cotangent).collect()
    }

    /// The results, and the `derivatives` as a state that is nested as `like` is.
    fn finish<Y: State, D: State>(self, y: &Y, like: &D, derivatives: Result<Vec<Expr>, Value>) -> (Y, D) {
        match derivatives {
            Ok(derivatives) => {
                let mut values = self.edits.finish(&[self.y, derivatives].concat()).into_iter();
                (with_members(y, &mut values), with_members(like, values))
            }
            Err(mistake) => {
                (with_members(y, iter::repeat(mistake.clone())), with_members(like, iter::repeat(mistake)))
            }
        }
    }
}

/// A derivative, failed wherever its function has.
fn inheriting(derivative: Expr, y: &Expr) -> Expr {
    if y.core().ty.is_float() { derivative.failing_with(y) } else { derivative }
}

/// `f(x)` and its derivative along `dx`, in forward mode: the Jacobian times a vector.
///
/// `x` and the result are states. `dx` has the shapes of `x`, or batches that broadcast to them. Masks and integers
/// have no derivative, and get zeros.
///
/// ```
/// use fusemat::{Vector, ndarray::array};
///
/// let (x, dx) = (Vector::new(array![3.0, 4.0]), Vector::new(array![1.0, 0.0]));
/// let (y, dy) = fusemat::jvp(&x, &dx, |x| x.norm());
/// assert_eq!((y.eval()?[[]], dy.eval()?[[]]), (5.0, 0.6));
/// # Ok::<(), fusemat::Error>(())
/// ```
#[track_caller]
pub fn jvp<X: State, Y: State>(x: &X, dx: &X, f: impl FnOnce(&X) -> Y) -> (Y, Y) {
    let (traced, y) = Traced::new("jvp", x, f);
    let dy = traced.suited("tangent", dx, (x, &traced.x)).map(|dx| traced.tangents(&dx));
    traced.finish(&y, &y, dy)
}

/// `f(x)` and the cotangent of `x` that belongs to the cotangent `dy` of that result, in reverse mode: a vector times
/// the Jacobian.
///
/// A member of `x` that the systems share gets their total. `dy` is to the result as `dx` is to `x` in [`jvp`].
///
/// ```
/// use fusemat::{Matrix, Vector, ndarray::array};
///
/// let a = Matrix::new(array![[1.0, 2.0], [3.0, 4.0]]);
/// let (_, dx) = fusemat::vjp(&Vector::ones(2), &Vector::new(array![1.0, 0.0]), |x| a.dot(x));
/// assert_eq!(dx.eval()?, array![1.0, 2.0].into_dyn());
/// # Ok::<(), fusemat::Error>(())
/// ```
#[track_caller]
pub fn vjp<X: State, Y: State>(x: &X, dy: &Y, f: impl FnOnce(&X) -> Y) -> (Y, X) {
    reverse("vjp", x, dy, f)
}

/// `f(x)` and the gradient of its sum over the systems, which has the type and the shapes of `x`.
///
/// So a batched argument gets each system's own gradient, and a shared one their total. The closure sees its argument
/// as dense, with no promises: to keep a band or a pattern, differentiate in the diagonals or the values.
///
/// ```
/// use fusemat::{Matrix, Vector, ndarray::array};
///
/// let (a, b) = (Matrix::new(array![[2.0, 0.0], [0.0, 4.0]]), Vector::new(array![2.0, 4.0]));
/// let (loss, (da, db)) = fusemat::grad(&(a, b), |(a, b)| a.solve(b).sum());
/// assert_eq!(db.eval()?, array![0.5, 0.25].into_dyn());
/// assert_eq!(fusemat::Device::cpu().plan((&loss, &da, &db))?.kernels().len(), 1);
/// # Ok::<(), fusemat::Error>(())
/// ```
#[track_caller]
pub fn grad<T: Real, X: State>(x: &X, f: impl FnOnce(&X) -> Scalar<T>) -> (Scalar<T>, X) {
    reverse("grad", x, &Call::new("grad", &[]).number(T::TY, 1.0).typed(), f)
}

#[track_caller]
fn reverse<X: State, Y: State>(name: &'static str, x: &X, dy: &Y, f: impl FnOnce(&X) -> Y) -> (Y, X) {
    let (traced, y) = Traced::new(name, x, f);
    // A loop around this call must be able to tell whether it has broadcast the argument.
    let marked = |(dx, x): (Expr, &Expr)| match x.operand(0).node() {
        Some(given) if given.newest > 0 => dx.step(Op::Gradient, [&dx, x]),
        _ => dx,
    };
    let dy = traced.suited("cotangent", dy, (&y, &traced.y));
    let dx = dy.map(|dy| traced.cotangents(&dy).into_iter().zip(&traced.x).map(marked).collect());
    traced.finish(&y, x, dx)
}

/// `f(x)` and its Jacobian in each system, whose column j is the [`jvp`] along the unit vector j.
///
/// ```
/// use fusemat::{Vector, ndarray::array};
///
/// let x = Vector::new(array![2.0, 3.0]);
/// let (_, j) = fusemat::jacobian(&x, |x| Vector::from_scalars(&[&(x.at(0) * x.at(1)), &x.sum()]));
/// assert_eq!(j.eval()?, array![[3.0, 2.0], [1.0, 1.0]].into_dyn());
/// # Ok::<(), fusemat::Error>(())
/// ```
#[track_caller]
pub fn jacobian<T: Field>(x: &Vector<T>, f: impl FnOnce(&Vector<T>) -> Vector<T>) -> (Vector<T>, Matrix<T>) {
    let (traced, y) = Traced::new("jacobian", x, f);
    let j = traced.mistake().map_or_else(|| Ok(vec![traced.jacobian()]), Err);
    traced.finish(&y, &Matrix::zeros(0, 0), j)
}

/// `f(x)`, its gradient and its Hessian in each system. An `x` that the systems share is broadcast to them.
///
/// ```
/// use fusemat::{Vector, ndarray::array};
///
/// let (_, g, h) = fusemat::hessian(&Vector::new(array![2.0, 3.0]), |x| x.at(0) * x.at(0) * x.at(1));
/// assert_eq!(g.eval()?, array![12.0, 4.0].into_dyn());
/// assert_eq!(h.eval()?, array![[6.0, 4.0], [4.0, 0.0]].into_dyn());
/// # Ok::<(), fusemat::Error>(())
/// ```
#[track_caller]
pub fn hessian<T: Real>(
    x: &Vector<T>,
    mut f: impl FnMut(&Vector<T>) -> Scalar<T>,
) -> (Scalar<T>, Vector<T>, Matrix<T>) {
    let mut traced = Traced::new("hessian", x, &mut f).0;
    let (given, call) = (traced.x[0].ty(), traced.edits.call);
    if let Some(batch) = Type::broadcast([&given, &traced.y[0].ty()]).filter(|batch| *batch != given.batch) {
        let each: Vector<T> = x.value().conformed(call, &Type { batch, ..given }).typed();
        traced = Traced::new("hessian", &each, f).0;
    }
    if let Some(mistake) = traced.mistake() {
        return (mistake.clone().typed(), mistake.clone().typed(), mistake.typed());
    }
    // The gradient is finished by a pass of its own, and so stays a function of the traced variable.
    let inner = Traced { edits: Edits::new(call), x: Vec::new(), y: Vec::new() };
    let variable = inner.edits.traced(inner.edits.first, &traced.x[0]);
    let inner = Traced { y: traced.copy_at(&variable), x: vec![variable], ..inner };
    let gradient = inner.cotangents(&[inner.y[0].number(1.0)]);
    let [value, gradient] =
        inner.edits.finish(&[&inner.y[..], &gradient].concat()).try_into().ok().expect("there are two");
    traced.y = vec![traced.edits.expr(gradient)];
    let results = [traced.edits.expr(value), traced.y[0].clone(), traced.jacobian()];
    let [value, gradient, hessian] = traced.edits.finish(&results).try_into().ok().expect("there are three");
    (Value::typed(value), Value::typed(gradient), Value::typed(hessian))
}

impl Traced {
    /// The results, with another value for the one variable.
    fn copy_at(&self, x: &Expr) -> Vec<Expr> {
        let roots: Vec<Arc<Node>> = self.y.iter().filter_map(|y| y.node().cloned()).collect();
        self.edits.copy(&roots, self.edits.first, |node| x.of(node.clone()).is(&self.x[0]).then(|| x.clone()))
    }

    /// The Jacobian of the one result in the one variable.
    fn jacobian(&self) -> Expr {
        let (edits, x, y) = (&self.edits, &self.x[0], &self.y[0]);
        let (Some(result), Core { ty, rows: n, .. }) = (y.node(), x.core()) else { return y.clone() };
        let (region, column) = (Traced::region(edits.first, &self.y), |rows: usize| Core::dense(ty, rows, 1));
        let operations = region.order.iter().filter(|node| region.is_active(node)).count();
        let j = if n == 0 {
            y.zeros(&Type { core: Core::dense(ty, y.core().rows, 0), ..y.ty() })
        } else if n <= UNROLLED_COLUMNS || n.saturating_mul(operations + 4) <= UNROLLED_OPERATIONS {
            let along = |j: usize| {
                let parts = [(0.0, j), (1.0, 1), (0.0, n - j - 1)].into_iter().filter(|(_, rows)| *rows > 0);
                let unit = x.step(
                    Op::Block { across: 1 },
                    &parts.map(|(value, rows)| x.filled(value, column(rows))).collect::<Vec<_>>(),
                );
                let tangent = Forward::run(edits, &region, &|_| Some(unit.clone())).of(result);
                tangent.unwrap_or_else(|| y.filled(0.0, result.ty.core))
            };
            y.step(Op::Block { across: n }, &(0..n).map(along).collect::<Vec<_>>())
                .broadcast(&result.ty.batch)
        } else {
            // The function's own work does not depend on the column, so the scan hoists it.
            let (id, variable) = (Loop::fresh_id(), Loop::fresh_id());
            let units = x.step(Op::Eye { ty, n }, []).apply(Op::Densify).apply(Op::RowsToBatch);
            let unit = units.apply(Op::AtStep { id }).t();
            let copy = self.copy_at(&edits.traced(variable, x));
            let region = Traced::region(variable, &copy);
            let tangent = copy[0].node().map_or(copy[0].clone(), |own| {
                Forward::run(edits, &region, &|_| Some(unit.clone())).conformed(own)
            });
            let own = Loop { id, steps: Extent::Fixed(n), members: 0, course: Course::Forward };
            tangent.apply(Op::Loop(own)).apply(own.stacked(0, &result.ty)).t().apply(Op::BatchToRows).t()
        };
        inheriting(j, y)
    }
}
