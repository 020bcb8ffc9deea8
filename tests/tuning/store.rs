//! The store as processes meet it. Each child has a directory of its own for it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use fusemat::internals::tuning::tune_within;
use fusemat::ndarray::Array;
use fusemat::{Device, Matrix, Scalar, Structure, Vector};

use crate::common::{assert_close, needing_pivots, random, stack, tensor};

/// A store as the first release wrote it. It must keep its meaning for good: never edit it.
const FIRST: &str = include_str!("version-1.txt");
const FIRST_CPU: &str = "x86_64, Intel(R) Xeon(R) Processor @ 2.00GHz, 6, 85";

/// What each child runs. It prints what it is asked to, and checks its answers.
#[test]
fn child() {
    let (a, x) = (needing_pivots(1, 40, 3), random(2, 40, 3, 1));
    let b: Vec<_> = a.iter().zip(&x).map(|(a, x)| a * x).collect();
    let (device, solve) = (Device::cpu(), tensor::<f64, 2>(&a).solve(&tensor::<f64, 1>(&b)));
    let negated = -Scalar::new(Array::<f32, _>::ones(64));
    match std::env::var("TASK").unwrap_or_default().as_str() {
        "tune" => println!("{}", device.tune(&negated).unwrap()),
        "hurry" => println!("{}", tune_within(&device, &solve, Duration::ZERO).unwrap()),
        "rank" => println!("{}", Device::simulator().tune(&negated).unwrap()),
        "plan" => {
            let (a, b) =
                (Matrix::<f64>::placeholder(&[100_000, 16, 16]), Vector::placeholder(&[100_000, 16]));
            let wide = Matrix::<f32>::placeholder(&[4, 1_000_000]).dot(&Vector::placeholder(&[1_000_000]));
            let definite = a.assume(Structure::PositiveDefinite).named("S").solve(&b);
            for device in [&device, &Device::simulator()] {
                println!("{}", device.plan(&a.solve(&b)).unwrap());
                println!("{}{}", device.plan(&definite).unwrap(), device.plan(&wide).unwrap());
            }
        }
        _ => {}
    }
    let before = device.stats().launches;
    assert_close(&device.eval(&solve).unwrap(), &stack(&x, 1), 30.0, "the solve");
    assert_eq!(device.stats().launches - before, 1);

    // A device has read the store by now, and never looks again.
    if let Some(spoiled) = std::env::var_os("SPOIL") {
        fs::write(spoiled, "spoiled").unwrap();
        device.eval(&solve).and(device.eval(&(&solve * 2.0))).unwrap();
    }
    println!("{}{} launches", device.plan(&solve).unwrap(), device.stats().launches);
}

struct Home(tempfile::TempDir);

impl Home {
    fn new() -> Home {
        Home(tempfile::tempdir().unwrap())
    }

    fn store(&self) -> PathBuf {
        self.0.path().join("schedules.txt")
    }

    /// What a child prints, and what it says on standard error.
    fn run(&self, task: &str) -> (String, String) {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "store::child", "--nocapture"]).env("TASK", task);
        command
            .env("FUSEMAT_CACHE_DIR", self.0.path())
            .envs((task == "spoil").then(|| ("SPOIL", self.store())));
        let output = command.output().unwrap();
        let [printed, said] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(output.status.success() && printed.contains("1 passed"), "{printed}{said}");
        (printed, said)
    }

    /// The first release's store, as if this machine had written it.
    fn first_store(&self) -> String {
        let printed = self.run("hurry").0;
        let (_, hardware) = printed.lines().find_map(|line| line.split_once("Tuning on ")).unwrap();
        FIRST.replace(FIRST_CPU, hardware)
    }
}

/// What the plans say of their tuned kernels.
fn tuned(printed: &str) -> Vec<&str> {
    printed.lines().filter_map(|line| line.trim().strip_prefix("It is tuned: ")).collect()
}

#[test]
fn a_later_process_uses_the_first_format_and_times_nothing() {
    let home = Home::new();
    let first = home.first_store();
    fs::write(home.store(), &first).unwrap();
    let (printed, said) = home.run("plan");
    let expected = ["formulation = crout", "panel = 16", "prefetch = 16384", "mapping = within"];
    assert_eq!((tuned(&printed).len(), &*said), (expected.len(), ""), "{printed}");
    assert!(tuned(&printed).iter().zip(expected).all(|(found, field)| found.contains(field)), "{printed}");
    assert!(printed.contains("\n1 launches"), "{printed}");
    assert_eq!(fs::read_to_string(home.store()).unwrap(), first);

    let (printed, said) = home.run("spoil");
    assert_eq!((tuned(&printed).len(), &*said), (1, ""));
    fs::write(home.store(), FIRST.replace(FIRST_CPU, "another CPU")).unwrap();
    assert_eq!(tuned(&home.run("plan").0), [""; 0]);
}

#[test]
fn a_record_that_makes_no_sense_gets_the_default() {
    let home = Home::new();
    let first = home.first_store();
    let nonsense = [
        "mapping = block",
        "mapping = sideways",
        "lanes = 0",
        "lanes = 3",
        "lanes = 4096",
        "threads = 7",
        "unroll = 18446744073709551615",
        "accumulators = 0",
        "panel = -1",
        "panel = 99999999999",
        "prefetch = 9223372036854775807",
        "formulation =",
    ];
    for field in nonsense {
        fs::write(home.store(), first.replace("\nnote", &format!("\n{field}\nnote"))).unwrap();
        let (printed, said) = home.run("");
        assert!(tuned(&printed).is_empty() && said.contains("does not fit it"), "{field}: {printed}{said}");
    }
}

#[test]
fn a_damaged_or_newer_store_is_named_and_left_alone() {
    let home = Home::new();
    let first = home.first_store();
    let cases: [(Vec<u8>, &str); 5] = [
        (first.replace("schedules 1", "schedules 2").into(), "is from a newer fusemat"),
        (first[..first.len() / 2].into(), "is damaged"),
        (first.replacen("lanes =", "lanes", 1).into(), "is damaged: line"),
        (vec![0xff; 100], "is damaged: its first line"),
        (Vec::new(), "is damaged: its first line"),
    ];
    for (contents, words) in cases {
        fs::write(home.store(), &contents).unwrap();
        let (printed, said) = home.run("tune");
        assert!(tuned(&printed).is_empty() && printed.contains("Nothing is stored"), "{printed}");
        let warning = said.lines().next().unwrap();
        assert!(warning.contains(words) && warning.contains(home.store().to_str().unwrap()), "{said}");
        assert_eq!(fs::read(home.store()).unwrap(), contents);
    }
}

#[test]
fn tuning_shows_its_progress_and_keeps_other_records() {
    let home = Home::new();
    let first = home.first_store();
    fs::write(home.store(), &first).unwrap();
    let (printed, said) = home.run("tune");
    assert!(said.contains("tuning kernel 0 with") && !said.contains("rejected"), "{said}");
    let stored = fs::read_to_string(home.store()).unwrap();
    assert!(stored.starts_with(first.trim_end_matches("end\n")), "{stored}");
    assert_eq!(stored != first, printed.contains("Won by"), "{printed}{stored}");

    // With no time to search, nothing is known against the record that a kernel has.
    assert_eq!(tuned(&home.run("hurry").0).len(), 1);
    assert_eq!(fs::read_to_string(home.store()).unwrap(), stored);
}

#[test]
fn the_simulator_ranks_by_counts_and_stores_nothing() {
    let home = Home::new();
    let (printed, _) = home.run("rank");
    // 64 numbers of 4 bytes are 8 sectors to read and 8 to write, in blocks of any size.
    let rows: Vec<&str> = printed.lines().map(str::trim).filter(|line| line.starts_with("16 ")).collect();
    assert!(
        rows.len() == 4 && rows[0].ends_with("the default") && rows[3].ends_with("threads = 256"),
        "{printed}"
    );
    assert!(printed.contains("simulated counts") && !home.store().exists(), "{printed}");
}
