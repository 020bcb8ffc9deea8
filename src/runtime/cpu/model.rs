//! Which kind of CPU this is: for the default schedules, and so that machines that share a home directory do not
//! share tuned ones.

use fusemat_codegen::Processor;

/// Linux's fields that tell processors apart, on x86-64 and on Arm. A virtual machine's model name alone may not.
const FIELDS: [&str; 5] = ["model name", "cpu family", "model", "CPU implementer", "CPU part"];

/// Suits Skylake, Emerald Rapids and Zen 5. Zen 4 is fastest with much less.
const LOOKAHEAD: usize = 12 << 10;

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

#[cfg(target_arch = "x86_64")]
pub(super) fn processor() -> Processor {
    use std::arch::x86_64::__cpuid;
    use std::sync::LazyLock;

    const FIRST_ZEN: u32 = 0x17;
    /// Also Zen 3, which has no AVX-512.
    const ZEN_4: u32 = 0x19;
    // A virtual machine takes microseconds to answer `cpuid`.
    static AMD_FAMILY: LazyLock<Option<u32>> = LazyLock::new(|| {
        let version = __cpuid(1).eax;
        (__cpuid(0).ebx.to_le_bytes() == *b"Auth").then_some((version >> 8 & 0xf) + (version >> 20 & 0xff))
    });

    let (vector_bytes, registers) = match () {
        _ if is_x86_feature_detected!("avx512dq") => (64, 32),
        _ if is_x86_feature_detected!("avx2") => (32, 16),
        _ => (16, 16),
    };
    let halves = vector_bytes == 64 && *AMD_FAMILY == Some(ZEN_4);
    let lookahead = if matches!(*AMD_FAMILY, Some(FIRST_ZEN..=ZEN_4)) { 2048 } else { LOOKAHEAD };
    let zen = *AMD_FAMILY >= Some(FIRST_ZEN);
    // Half-precision vectors mark the Xeons from Sapphire Rapids on. Skylake's streaming stores are slow.
    let outbox =
        if zen { Some(16 << 10) } else { is_x86_feature_detected!("avx512fp16").then_some(64 << 10) };
    Processor { vector_bytes, registers, halves, lookahead, runs_ahead: zen, outbox }
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn processor() -> Processor {
    Processor {
        vector_bytes: 16,
        registers: 32,
        halves: false,
        lookahead: LOOKAHEAD,
        runs_ahead: false,
        outbox: None,
    }
}
