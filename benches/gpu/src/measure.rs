//! A worker: checks and times one row, and prints a record for each contender.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use fusemat::ndarray::{Array1, ArrayViewD, Axis};
use fusemat::{Device, Matrix, Scalar};

use crate::contender::Contender;
use crate::gpu::{Gpu, Missing};
use crate::problem::{Batch, Dense};
use crate::record::{COPY, FAILED, OURS, Record};
use crate::vendor::Bench;
use crate::workloads::{FAMILIES, INPUT_BYTES, Row};

/// The job that times copies.
pub const TRANSFERS: &str = "transfers";
/// The job that tunes a row, and times it against its default.
pub const TUNER: &str = "tuner";
const UPLOAD: &str = "host to GPU";
const DOWNLOAD: &str = "GPU to host";

/// Far above rounding on this data, and far below any mistake.
const TOLERANCE: f64 = 1e-9;
/// The contenders take turns this many times, each for about [`TURN_SECONDS`].
const ROUNDS: usize = 3;
const TURN_SECONDS: f64 = 0.02;
const MOST_RUNS_A_TURN: usize = 50;
const REHEARSED: &str = "right";

pub fn open(rehearse: bool) -> Result<Device> {
    Ok(if rehearse { Device::simulator() } else { Device::cuda(0)? })
}

fn rows(rehearse: bool) -> impl Iterator<Item = Row> {
    FAMILIES.iter().flat_map(move |family| family.rows(rehearse))
}

/// The middle size of the first family, and its name in the report.
fn tuned_row(rehearse: bool) -> (Row, String) {
    let rows: Vec<_> = FAMILIES[0].rows(rehearse).collect();
    let row = rows[rows.len() / 2];
    (row, format!("{row}, by the tuner"))
}

/// Every row that a record can name.
pub fn row_names(rehearse: bool) -> Vec<String> {
    let transfers = [COPY, UPLOAD, DOWNLOAD].map(String::from).into_iter();
    transfers.chain(rows(rehearse).map(|row| row.to_string())).chain([tuned_row(rehearse).1]).collect()
}

/// Does a job, which is [`TRANSFERS`], [`TUNER`] or the name of a row.
pub fn work(job: &str, rehearse: bool) -> Result<()> {
    let device = open(rehearse)?;
    let gpu = (!rehearse).then(Gpu::open).transpose()?;
    let gpu = gpu.as_ref();
    match job {
        TRANSFERS => transfers(&device, gpu),
        TUNER => {
            let ((row, name), tuned) = (tuned_row(rehearse), open(rehearse)?);
            let inputs = row.inputs();
            // A device reads the stored schedules once, so this one now keeps to the defaults.
            let default = ours(row, &inputs, &device);
            (default.run)()?;
            println!("{}", tuned.tune(&(row.family.formula)(&inputs)[0])?);
            let contenders = [(OURS, Ok(default)), ("tuned", Ok(ours(row, &inputs, &tuned)))];
            measure((row, &name), &inputs, contenders.into_iter(), gpu)
        }
        _ => {
            let row = rows(rehearse).find(|row| row.to_string() == job).context("there is no such row")?;
            let inputs = row.inputs();
            let bench = gpu.map(|gpu| Bench::new(gpu, row.systems, row.n, &inputs));
            let peer =
                |peer| bench.as_ref().ok_or(Missing("a GPU").into()).and_then(|bench| bench.contender(peer));
            let peers = row.family.peers.iter().map(|(name, set_up)| (*name, peer(*set_up)));
            measure(
                (row, job),
                &inputs,
                [(OURS, Ok(ours(row, &inputs, &device)))].into_iter().chain(peers),
                gpu,
            )
        }
    }
}

fn measure<'a>(
    (row, row_name): (Row, &str),
    inputs: &[Batch],
    contenders: impl Iterator<Item = (&'static str, Result<Contender<'a>>)>,
    gpu: Option<&Gpu>,
) -> Result<()> {
    let mut entrants = Vec::new();
    for (name, contender) in contenders {
        // A sign of life, and the culprit's name if the worker now hangs or dies.
        println!("checking {name}");
        let record = Record {
            row: row_name.into(),
            contender: name.into(),
            systems: Some(row.systems as f64),
            bytes: Some(row.compulsory_bytes() as f64),
            ..Record::default()
        };
        let note = match contender.and_then(|contender| check(row, inputs, &contender).map(|()| contender)) {
            Ok(contender) if gpu.is_some() => {
                entrants.push((record, contender));
                continue;
            }
            Ok(_) => REHEARSED.into(),
            Err(fault) if fault.is::<Missing>() => fault.to_string(),
            Err(fault) => format!("{FAILED}: {fault:#}"),
        };
        println!("{}", Record { note, ..record });
    }
    gpu.map_or(Ok(()), |gpu| race(gpu, entrants))
}

fn ours<'a>(row: Row, inputs: &[Batch], device: &'a Device) -> Contender<'a> {
    let outputs = (row.family.formula)(inputs);
    let kept: Rc<RefCell<Vec<Matrix<f64>>>> = Rc::default();
    let results = kept.clone();
    let run = move || {
        // The last results return to the pool first, so that, as for the peers, no run allocates.
        kept.take();
        kept.replace(match &outputs[..] {
            [a] => vec![device.compute(a)?],
            [a, b] => <[_; 2]>::from(device.compute((a, b))?).into(),
            [a, b, c] => <[_; 3]>::from(device.compute((a, b, c))?).into(),
            _ => bail!("a row has at most three outputs"),
        });
        Ok(())
    };
    let answer = move |system: usize| {
        let fetch = |result: &Matrix<f64>| {
            Ok(dense(device.eval(&result.slice_batch(0, system..system + 1))?.view(), 0))
        };
        results.borrow().iter().map(fetch).collect()
    };
    Contender { reset: None, run: Box::new(run), answer: Box::new(answer) }
}

fn dense(batch: ArrayViewD<f64>, system: usize) -> Dense {
    let system = batch.index_axis(Axis(0), system);
    Dense::from_row_iterator(system.shape()[0], system.shape()[1], system.iter().copied())
}

/// Runs a contender twice, which also shows that it resets, and checks the first, a middle and the last system.
fn check(row: Row, inputs: &[Batch], contender: &Contender) -> Result<()> {
    for _ in 0..2 {
        contender.reset()?;
        (contender.run)()?;
    }
    let mut systems = vec![0, row.systems / 2, row.systems - 1];
    systems.dedup();
    for system in systems {
        let inputs: Vec<Dense> = inputs.iter().map(|batch| dense(batch.view().into_dyn(), system)).collect();
        let error = (row.family.error)(&inputs, &(contender.answer)(system)?);
        ensure!(error <= TOLERANCE, "system {system} is wrong, with a relative error of {error:e}");
    }
    Ok(())
}

/// Times the contenders in turns, so that a drift in the clocks falls on all alike.
fn race(gpu: &Gpu, entrants: Vec<(Record, Contender)>) -> Result<()> {
    let mut times: Vec<Vec<f64>> =
        entrants.iter().map(|(_, contender)| gpu.time(contender, 1)).collect::<Result<_>>()?;
    for _ in 0..ROUNDS {
        for ((_, contender), times) in entrants.iter().zip(&mut times) {
            let runs = ((TURN_SECONDS / times[0]) as usize).clamp(1, MOST_RUNS_A_TURN);
            times.extend(gpu.time(contender, runs)?);
        }
    }
    for ((record, contender), times) in entrants.into_iter().zip(times) {
        let seconds = median(times);
        let joules = gpu.joules(&contender, seconds)?;
        println!("{}", Record { seconds: Some(seconds), joules, ..record });
    }
    Ok(())
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// The copy that sets the floor, then transfers as a user meets them: from and to pageable arrays, by the host's
/// clock, each with one elementwise kernel.
fn transfers(device: &Device, gpu: Option<&Gpu>) -> Result<()> {
    let bytes = if gpu.is_some() { INPUT_BYTES } else { 1 << 12 };
    let record = |row: &str, contender: &str, bytes: usize| Record {
        row: row.into(),
        contender: contender.into(),
        bytes: Some(bytes as f64),
        ..Record::default()
    };
    let mut rng = fastrand::Rng::with_seed(1);
    let data = Array1::from_shape_simple_fn(bytes / size_of::<f64>(), || rng.f64()).into_shared();
    if let Some(gpu) = gpu {
        let (from, to) = (gpu.upload(data.as_slice().context("it is packed")?)?, gpu.allocate(bytes)?);
        let copy = Contender {
            reset: None,
            run: Box::new(|| to.copy_from(&from)),
            answer: Box::new(|_| Ok(Vec::new())),
        };
        race(gpu, vec![(record(COPY, "cuMemcpyDtoD", 2 * bytes), copy)])?;
    }
    let (mut back, mut uploads, mut downloads) = (Array1::zeros(data.len()), Vec::new(), Vec::new());
    for _ in 0..2 * ROUNDS + 1 {
        let start = Instant::now();
        let resident = device.compute(&-Scalar::new(data.clone()))?;
        device.synchronize()?;
        let middle = Instant::now();
        device.eval_into(&-resident, &mut back)?;
        downloads.push(middle.elapsed().as_secs_f64());
        uploads.push((middle - start).as_secs_f64());
    }
    ensure!(back == data, "the data came back changed");
    for (row, times) in [(UPLOAD, uploads), (DOWNLOAD, downloads)] {
        let note = if gpu.is_some() { "" } else { REHEARSED };
        println!(
            "{}",
            Record { seconds: gpu.map(|_| median(times)), note: note.into(), ..record(row, OURS, bytes) }
        );
    }
    Ok(())
}
