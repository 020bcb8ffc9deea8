//! Which kind of CPU this is, so that machines that share a home directory do not share tuned schedules.

/// Linux's fields that tell processors apart, on x86-64 and on Arm. A virtual machine's model name alone may not.
const FIELDS: [&str; 5] = ["model name", "cpu family", "model", "CPU implementer", "CPU part"];

/// The architecture, and the model if the system tells it.
pub(super) fn describe() -> String {
    let first_processor = |file| {
        let lines = std::io::BufRead::lines(std::io::BufReader::new(file)).map_while(Result::ok);
        lines.take_while(|line| !line.is_empty()).collect::<Vec<String>>()
    };
    let lines = std::fs::File::open("/proc/cpuinfo").map(first_processor).unwrap_or_default();
    let field = |wanted: &&str| {
        let (_, value) =
            lines.iter().filter_map(|line| line.split_once(':')).find(|f| f.0.trim() == *wanted)?;
        Some(value.trim())
    };
    [std::env::consts::ARCH].into_iter().chain(FIELDS.iter().filter_map(field)).collect::<Vec<_>>().join(", ")
}
