//! The lessons of the course. Run one with `cargo test --test book lesson_1 -- --nocapture`.

use std::fmt;

use fusemat::internals::simulator::{Counts, kernels};
use fusemat::ndarray::{Array, ArrayD};
use fusemat::{Algorithm, Device, Matrix, Outputs, Plan, Result, Scalar, Structure, Vector};

use crate::Page;

// ANCHOR: helpers
/// Seeded numbers between 0 and 1.
fn random(shape: &[usize]) -> ArrayD<f32> {
    let mut rng = fastrand::Rng::with_seed(1);
    Array::from_shape_simple_fn(shape, || rng.f32())
}

fn vector(name: &str, shape: &[usize]) -> Vector<f32> {
    Vector::new(random(shape)).named(name)
}

fn matrix(name: &str, shape: &[usize]) -> Matrix<f32> {
    Matrix::new(random(shape)).named(name)
}
// ANCHOR_END: helpers

/// The source of a plan's first kernel.
fn cuda(plan: &Plan) -> &str {
    plan.kernels()[0].source()
}

/// What a plan says of its first kernel's threads, such as "8 lanes per system".
fn mapping(plan: &Plan) -> String {
    let text = plan.to_string();
    let (before, _) = text.split_once(" per system").expect("the plan names a mapping");
    format!("{} per system", before.rsplit("with ").next().unwrap_or_default())
}

/// Simulated counts, a row for each version of a program.
#[derive(Default)]
struct Table(Vec<(String, u64, Counts)>);

impl Table {
    /// Runs the outputs in the simulator, and adds the sums over their kernels.
    fn add(&mut self, label: &str, device: &Device, outputs: impl Outputs + Copy) -> Result<Counts> {
        let counts: Counts = kernels(&device.profile(outputs)?).iter().map(|kernel| kernel.counts).sum();
        self.0.push((label.into(), device.plan(outputs)?.flops(), counts));
        Ok(counts)
    }
}

/// Markdown that also lines up in a terminal.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const COLUMNS: [&str; 7] = [
            "Launches",
            "Total flops",
            "Sectors read",
            "Sectors written",
            "Useful %",
            "Barriers",
            "Shuffles",
        ];
        let mut row = |label: &str, cells: [String; 7]| {
            write!(f, "| {label:<30} |")?;
            cells
                .iter()
                .zip(COLUMNS)
                .try_for_each(|(cell, title)| write!(f, " {cell:>0$} |", title.len()))?;
            writeln!(f)
        };
        row("Simulated", COLUMNS.map(String::from))?;
        row("---", COLUMNS.map(|_| "--:".into()))?;
        for (label, flops, counts) in &self.0 {
            let Counts { launches, reads, writes, barriers, shuffles, .. } = *counts;
            let useful = (100.0 * counts.useful_share()).round() as u64;
            let cells =
                [launches, *flops, reads.block_sectors, writes.block_sectors, useful, barriers, shuffles];
            row(label, cells.map(|count| count.to_string()))?;
        }
        Ok(())
    }
}

fn sectors(counts: Counts) -> u64 {
    counts.reads.block_sectors + counts.writes.block_sectors
}

#[test]
fn lesson_1_traffic() -> Result<()> {
    let (mut page, mut table) = (Page::default(), Table::default());
    // ANCHOR: traffic
    let gpu = Device::simulator();
    let x = Scalar::new(random(&[4096])).named("x");
    let y = Scalar::new(random(&[4096])).named("y");
    let z = (&x * 2.5 + &y).named("z");
    let plan = gpu.plan(&z)?;
    let before = table.add("2.5x + y", &gpu, &z)?;
    // ANCHOR_END: traffic

    // ANCHOR: traffic_change
    let cubic = ((&x * 2.5 + 1.5) * &x + 0.5) * &x + &y;
    let after = table.add("a cubic in x, plus y", &gpu, &cubic)?;
    // ANCHOR_END: traffic_change
    page.show("plan", &plan);
    page.show("cuda", cuda(&plan));
    page.show("counts", table);
    page.check("traffic")?;
    assert_eq!((sectors(before), sectors(after)), (3 * 512, 3 * 512));

    // ANCHOR: traffic_solution
    let a = Matrix::<f32>::placeholder(&[1000, 16, 16]);
    let plan = gpu.plan(&a.dot(&Vector::placeholder(&[1000, 16])))?;
    assert_eq!(plan.flops(), 1000 * 2 * 16 * 16); // a multiply and an add for each entry
    assert_eq!(plan.bytes(), 1000 * 4 * (16 * 16 + 16 + 16)); // under half a flop a byte
    // ANCHOR_END: traffic_solution
    Ok(())
}

#[test]
fn lesson_2_maps() -> Result<()> {
    let (mut page, mut table, gpu) = (Page::default(), Table::default(), Device::simulator());
    // ANCHOR: maps
    let x = Scalar::new(random(&[4096])).named("x");
    let y = Scalar::new(random(&[4096])).named("y");
    let length = (&x * &x + &y * &y).sqrt().named("length");
    let before = table.add("unfused", &gpu.with_fusion(false), &length)?;
    let after = table.add("fused", &gpu, &length)?;
    // ANCHOR_END: maps
    let plan = gpu.plan(&length)?;
    page.show("plan", &plan);
    page.show("cuda", cuda(&plan));
    page.show("counts", table);
    page.view(&gpu.with_fusion(false).plan(&length)?);
    page.check("maps")?;
    assert_eq!((sectors(before), sectors(after)), (9 * 512, 3 * 512));

    // ANCHOR: maps_solution
    let (angle, array) = (y.atan2(&x), 4096 * 4);
    assert_eq!(gpu.plan(&length)?.bytes() + gpu.plan(&angle)?.bytes(), 6 * array);
    assert_eq!(gpu.plan((&length, &angle))?.bytes(), 4 * array); // x and y are read once
    // ANCHOR_END: maps_solution
    Ok(())
}

#[test]
fn lesson_3_reductions() -> Result<()> {
    let (mut page, mut table, gpu) = (Page::default(), Table::default(), Device::simulator());
    // ANCHOR: reductions
    let [x, p, r, q] = ["x", "p", "r", "q"].map(|name| vector(name, &[1 << 17]));
    let alpha = Scalar::from(0.5);
    let x = (x + p * &alpha).named("new_x");
    let r = (r - q * &alpha).named("new_r");
    let rho = r.dot(&r).named("rho");
    let before = table.add("unfused", &gpu.with_fusion(false), (&x, &r, &rho))?;
    let after = table.add("fused", &gpu, (&x, &r, &rho))?;
    // ANCHOR_END: reductions
    let plan = gpu.plan((&x, &r, &rho))?;
    page.show("plan", &plan);
    page.show("cuda", cuda(&plan));
    page.show("counts", table);
    page.view(&plan);
    page.check("reductions")?;
    assert_eq!([before, after].map(|counts| sectors(counts) / (1 << 14)), [11, 6]);

    // ANCHOR: reductions_solution
    let centred = |shape: &[usize]| {
        let x = Vector::<f32>::placeholder(shape);
        gpu.plan(&(&x - x.sum() / x.len() as f32))
    };
    let array = 4 << 22;
    assert_eq!(centred(&[1 << 19, 8])?.bytes() / array, 2); // a system stays on chip
    assert_eq!(centred(&[1 << 22])?.bytes() / array, 3); // x is read again after the sum
    // ANCHOR_END: reductions_solution
    Ok(())
}

#[test]
fn lesson_4_shapes() -> Result<()> {
    let (mut page, mut table, gpu) = (Page::default(), Table::default(), Device::simulator());
    // ANCHOR: shapes
    let product = |rows, cols| matrix("A", &[rows, cols]).dot(&vector("x", &[cols])).named("y");
    let tall = table.add("65536 × 4", &gpu, &product(65_536, 4))?;
    table.add("512 × 512", &gpu, &product(512, 512))?;
    let wide = table.add("4 × 65536", &gpu, &product(4, 65_536))?;
    // ANCHOR_END: shapes
    let plan = gpu.plan(&product(4, 65_536))?;
    page.show("plan", &plan);
    page.show("cuda", cuda(&plan));
    page.show("counts", table);
    // ANCHOR: shapes_tune
    let tuning = gpu.tune(&matrix("A", &[64, 4, 2]).dot(&vector("x", &[64, 2])))?;
    // ANCHOR_END: shapes_tune
    page.show("tuning", tuning);
    page.check("gemv")?;
    assert_eq!((tall.launches, wide.launches), (1, 2));

    // ANCHOR: shapes_solution
    let (a, ones) = (Matrix::<f32>::placeholder(&[1 << 20, 4]), Vector::ones(1 << 20));
    assert_eq!(gpu.plan(&a.dot(&Vector::ones(4)))?.kernels().len(), 1); // row sums
    assert_eq!(gpu.plan(&a.t().dot(&ones))?.kernels().len(), 2); // column sums are a wide product
    // ANCHOR_END: shapes_solution
    Ok(())
}

#[test]
fn lesson_5_e_graphs() -> Result<()> {
    let (mut page, mut table, gpu) = (Page::default(), Table::default(), Device::simulator());
    // ANCHOR: egraphs
    let (a, b) = (matrix("A", &[256, 4, 4]), matrix("B", &[256, 4, 4]));
    let v = vector("v", &[256, 4]);
    let x = a.inv().dot(&b).dot(&v).named("x");
    let before = table.add("as written", &gpu.with_rewriting(false), &x)?;
    let after = table.add("rewritten", &gpu, &x)?;
    // ANCHOR_END: egraphs
    let plan = gpu.plan(&x)?;
    page.show("plan", &plan);
    page.show("cuda", cuda(&plan));
    page.show("counts", table);
    page.view(&plan);
    page.check("egraphs")?;
    assert_eq!(sectors(before), sectors(after));
    assert!(2 * plan.flops() < gpu.with_rewriting(false).plan(&x)?.flops());

    // ANCHOR: egraphs_solution
    let (a, v) = (Matrix::placeholder(&[256, 32, 8]), Vector::placeholder(&[256, 32]));
    let ridge = |penalty: f32| (a.t().dot(&a) + Matrix::eye(8) * penalty).inv().dot(&a.t()).dot(&v);
    assert_eq!(gpu.plan(&ridge(0.1))?.algorithms(), [Algorithm::Cholesky]);
    assert_eq!(gpu.plan(&ridge(-0.1))?.algorithms(), [Algorithm::Lu]); // no longer provably definite
    // ANCHOR_END: egraphs_solution
    Ok(())
}

#[test]
fn lesson_6_mappings() -> Result<()> {
    let (mut page, mut table, gpu) = (Page::default(), Table::default(), Device::simulator());
    // ANCHOR: mappings
    let solve = |n| matrix("A", &[32, n, n]).solve(&vector("b", &[32, n])).named("x");
    for n in [4, 16, 72] {
        let plan = gpu.plan(&solve(n))?;
        table.add(&format!("n = {n}, {}", mapping(&plan)), &gpu, &solve(n))?;
    }
    // ANCHOR_END: mappings
    for n in [4, 16, 72] {
        page.show(&format!("cuda_{n}"), cuda(&gpu.plan(&solve(n))?));
    }
    page.show("plan", gpu.plan(&solve(16))?);
    page.show("counts", table);
    page.check("mappings")?;
    for (n, words) in [(4, "a thread"), (16, "4 lanes"), (72, "a block")] {
        assert!(mapping(&gpu.plan(&solve(n))?).starts_with(words));
    }

    // ANCHOR: mappings_solution
    fn last_for_one_thread<T: fusemat::Real>(gpu: &Device) -> Result<usize> {
        let solve = |n| Matrix::<T>::placeholder(&[1000, n, n]).solve(&Vector::placeholder(&[1000, n]));
        let mut n = 1;
        while mapping(&gpu.plan(&solve(n + 1))?).starts_with("a thread") {
            n += 1;
        }
        Ok(n)
    }
    assert_eq!(last_for_one_thread::<f64>(&gpu)?, 8); // 2·(64 + 8) = 144 registers, and order 9 takes 180
    assert_eq!(last_for_one_thread::<f32>(&gpu)?, 11); // 121 + 11 = 132, and order 12 takes 156
    // ANCHOR_END: mappings_solution
    Ok(())
}

#[test]
fn lesson_7_coalescing() -> Result<()> {
    let (mut page, mut table, gpu) = (Page::default(), Table::default(), Device::simulator());
    // ANCHOR: coalescing
    let in_rows = Vector::new(random(&[256, 128])); // system after system
    let interleaved = Vector::new(random(&[128, 256]).reversed_axes()); // entry after entry
    let scattered = table.add("first entries, in rows", &gpu, &in_rows.at(0))?;
    let adjacent = table.add("first entries, interleaved", &gpu, &interleaved.at(0))?;
    // ANCHOR_END: coalescing
    page.show("loads", std::mem::take(&mut table));

    // ANCHOR: coalescing_solve
    let heat_step = |u: &Vector<f32>| {
        let (off, diagonal) = (-Vector::ones(u.len() - 1), Vector::ones(u.len()) * 3.0);
        let a = Matrix::tridiagonal(&off, &(diagonal + u.named("u")), &off);
        a.assume(Structure::DiagonallyDominant).solve(u).named("x")
    };
    let (thomas, reduction) = (heat_step(&interleaved), heat_step(&in_rows));
    let by_threads = table.add("interleaved: Thomas", &gpu, &thomas)?;
    let by_teams = table.add("in rows: cyclic reduction", &gpu, &reduction)?;
    // ANCHOR_END: coalescing_solve
    let (thomas, reduction) = (gpu.plan(&thomas)?, gpu.plan(&reduction)?);
    page.show("plan", &thomas);
    page.show("thomas", cuda(&thomas));
    page.show("reduction", cuda(&reduction));
    page.show("counts", table);
    page.check("coalescing")?;
    assert_eq!((scattered.reads.sectors, adjacent.reads.sectors), (256, 32));
    assert_eq!(
        [thomas.algorithms(), reduction.algorithms()],
        [[Algorithm::Thomas], [Algorithm::CyclicReduction]]
    );
    assert!(by_threads.useful_share() > 0.9 && by_teams.useful_share() > 0.9);

    // ANCHOR: coalescing_solution
    let short = heat_step(&Vector::new(random(&[256, 16])));
    assert_eq!(gpu.plan(&short)?.algorithms(), [Algorithm::Thomas]);
    let counts = Table::default().add("short", &gpu, &short)?;
    assert!(counts.useful_share() > 0.9);
    assert!(counts.shared_requests > 0); // a warp loads its systems together, and deals them out in shared memory
    // ANCHOR_END: coalescing_solution
    Ok(())
}

#[test]
fn lesson_8_when_fusion_hurts() -> Result<()> {
    let (mut page, mut table, gpu) = (Page::default(), Table::default(), Device::simulator());
    // ANCHOR: hurts
    let (a, b) = (matrix("A", &[4, 4]), vector("b", &[1024, 4]));
    let x = a.solve(&b).named("x");
    let split = table.add("factored once", &gpu, &x)?;

    // With a copy of A for each system, the planner cannot see what they share.
    let copies = Matrix::new(random(&[4, 4]).broadcast((1024, 4, 4)).unwrap().to_owned());
    let fused = table.add("factored by every thread", &gpu, &copies.solve(&b))?;
    // ANCHOR_END: hurts
    let plan = gpu.plan(&x)?;
    page.show("plan", &plan);
    page.show("cuda", plan.kernels()[1].source());
    page.show("counts", table);
    page.view(&plan);
    page.check("hurts")?;
    assert_eq!((split.launches, fused.launches), (2, 1));
    assert!(plan.flops() < gpu.plan(&copies.solve(&b))?.flops() / 2);

    // ANCHOR: hurts_solution
    let [a, c] = [(); 2].map(|()| Matrix::<f64>::placeholder(&[1000, 8, 8]));
    let b = Vector::placeholder(&[1000, 8]);
    assert!(mapping(&gpu.plan(&a.solve(&b))?).starts_with("a thread"));
    assert!(mapping(&gpu.plan(&(a.dot(&c) + &c).solve(&b))?).contains("lanes")); // too much is live
    // ANCHOR_END: hurts_solution
    Ok(())
}

#[test]
fn lesson_9_fusing_an_adjoint() -> Result<()> {
    let (mut page, mut table, gpu) = (Page::default(), Table::default(), Device::simulator());
    // ANCHOR: adjoint
    let (a, b) = (matrix("A", &[1024, 4, 4]), vector("b", &[1024, 4]));
    let (loss, (da, db)) = fusemat::grad(&(a.clone(), b.clone()), |(a, b)| {
        let x = a.solve(b).named("x");
        x.dot(&x)
    });
    let outputs = (&loss.named("loss"), &da.named("dA"), &db.named("db"));
    let alone = table.add("the loss alone", &gpu, &loss)?;
    let fused = table.add("with its gradient", &gpu, outputs)?;
    let apart = table.add("the same, unfused", &gpu.with_fusion(false), outputs)?;
    // ANCHOR_END: adjoint
    let plan = gpu.plan(outputs)?;
    page.show("plan", &plan);
    page.show("counts", table);
    page.check("adjoint")?;
    assert_eq!((fused.launches, fused.reads.sectors), (1, alone.reads.sectors));
    assert!(plan.algorithms() == [Algorithm::Lu] && apart.reads.sectors > 2 * fused.reads.sectors);

    // ANCHOR: adjoint_solution
    let (_, da) = fusemat::grad(&matrix("A", &[4, 4]), |a| a.solve(&b).norm());
    assert!(gpu.plan(&da)?.kernels().len() > 1); // the systems' gradients meet in a sum over the batch
    // ANCHOR_END: adjoint_solution
    Ok(())
}
