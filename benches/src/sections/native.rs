//! Batched products and Cholesky factors, against the libraries that are made for those on a CPU.

use fusemat::Device;
use peers::native::{libxsmm_gemm, mkl_cholesky, mkl_gemm};

use crate::page::{Part, digits};
use crate::workloads::{self, Workload};

const ORDERS: [usize; 5] = [4, 8, 16, 32, 64];

pub fn against_specialists(part: &mut Part) -> Result<(), String> {
    type Make = fn(usize) -> Result<Workload<f64>, String>;
    let gemm: Make = |n| Ok(workloads::gemm(n, vec![peers::gemm::faer(n), libxsmm_gemm(n)?, mkl_gemm(n)?]));
    let cholesky: Make = |n| Ok(workloads::lower_cholesky(n, mkl_cholesky(n)?));
    part.table(&["Workload", "Floor, ns", "fusemat, ns", "Peers, ns", "Speed-up"]);
    for (name, workload) in [("product", gemm), ("Cholesky", cholesky)] {
        for (n, name) in ORDERS.map(|n| (n, format!("{name}, n = {n}"))) {
            if part.wants(&name) {
                let times = workload(n)?.against_peers(&[&Device::cpu()]);
                part.row([
                    name,
                    digits(times.floor),
                    digits(times.ours[0]),
                    times.listed(),
                    format!("{:.2}×", times.speedup()),
                ]);
            }
        }
    }
    Ok(())
}
