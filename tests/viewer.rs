//! The pictures of a plan, as a browser and Graphviz show them.

use std::path::Path;
use std::process::Command;

use fusemat::{Device, Matrix, Plan, Vector, internals, krylov};

const HOSTILE: &str = r#"</text></pre><img src=x onerror=document.title='run'>&lt;"];\N"#;

fn small(label: &str) -> Plan {
    let a = Matrix::<f64>::placeholder(&[1000, 4, 4]).named(label);
    let shared = Matrix::placeholder(&[4, 4]).named("G");
    let x = (a + shared.t().dot(&shared)).inv().dot(&Vector::placeholder(&[1000, 4]).named("b"));
    Device::cpu().plan(&x.named("x")).unwrap()
}

fn fifty_kernels() -> Plan {
    let a = Matrix::<f32>::placeholder(&[1000, 3, 3]).named("A");
    let x = (0..25).fold(Vector::placeholder(&[1000, 3]).named("x"), |x, _| a.dot(&x).tanh());
    let plan = Device::cpu().with_fusion(false).plan(&x).unwrap();
    assert_eq!(plan.kernels().len(), 50);
    plan
}

fn blocked_solve() -> Plan {
    let a = Matrix::<f64>::placeholder(&[1000, 256, 256]).named("A");
    internals::kernels::planner(90).plan(&a.solve(&Vector::placeholder(&[1000, 256]).named("b"))).unwrap()
}

fn bicgstab() -> Plan {
    let (a, b) =
        (Matrix::<f64>::placeholder(&[4000, 4000]).named("A"), Vector::placeholder(&[4000]).named("b"));
    internals::kernels::planner(90).plan(&krylov::bicgstab(&a, &b, &krylov::Settings::new()).x).unwrap()
}

/// The arrows of the graph of kernels, by the positions of their nodes.
fn arrows(plan: &Plan) -> Vec<[usize; 2]> {
    let ends = |line: &str| {
        let (from, to) = line.trim().strip_prefix("kernels")?.split_once(" -> kernels")?;
        Some([from.parse().ok()?, to.split([' ', ';']).next()?.parse().ok()?])
    };
    plan.to_dot().lines().filter_map(ends).collect()
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|fault| panic!("{command:?}: {fault}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Opens the page, which stays in `target/tmp` for people to look at, and runs `viewer/checks.js` and `script`.
fn in_browser(name: &str, plan: &Plan, script: &str) {
    [[1280, 800], [390, 844]].into_iter().for_each(|screen| on_screen(screen, name, plan, script));
}

/// The page lies in a frame, since the browser's own window cannot be as narrow as a phone.
fn on_screen([width, height]: [usize; 2], name: &str, plan: &Plan, script: &str) {
    let page = plan.to_html();
    std::fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join(name), &page).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    let checks = include_str!("viewer/checks.js");
    let inner = format!("{page}<script>{checks}run(() => {{ {script} }});</script>");
    let inner = inner.replace('&', "&amp;").replace('"', "&quot;");
    let frame =
        format!(r#"<iframe width="{width}" height="{height}" frameborder="0" srcdoc="{inner}"></iframe>"#);
    std::fs::write(&path, format!("<!doctype html><meta charset=\"utf-8\">{frame}")).unwrap();

    let mut chromium = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--window-size=1400,1000", "--dump-dom"]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]);
    if output(Command::new("id").arg("-u")).trim() == "0" {
        chromium.arg("--no-sandbox"); // it does not start as root otherwise
    }
    let dom = output(chromium.arg(format!("--user-data-dir={}/profile", folder.path().display())).arg(path));
    let verdict = dom.split_once("<body>").map_or(&*dom, |(_, body)| body);
    assert!(verdict.starts_with("passed"), "{name} at {width}x{height}: {verdict:.500}");
}

/// A JavaScript string that no HTML parser ends early.
fn literal(text: &str) -> String {
    format!("{text:?}").replace('<', "\\x3c")
}

#[test]
#[ignore = "needs Chromium"]
fn a_click_shows_the_kernel_and_its_source() {
    for (name, plan) in [
        ("small.html", small("A")),
        ("fifty.html", fifty_kernels()),
        ("blocked.html", blocked_solve()),
        ("bicgstab.html", bicgstab()),
    ] {
        let sources: Vec<_> = plan.kernels().iter().map(|kernel| literal(kernel.source())).collect();
        let rules: Vec<_> = plan.rules().into_iter().map(literal).collect();
        let (sources, rules) = (sources.join(","), rules.join(","));
        in_browser(
            name,
            &plan,
            &format!(
                "checkBoxes(); checkRules([{rules}]); checkArrows({:?}); checkChoices([{sources}]); checkZoom();",
                arrows(&plan)
            ),
        );
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_label_that_holds_html_shows_as_text() {
    let shown = literal(&HOSTILE.escape_debug().to_string());
    in_browser("labels.html", &small(HOSTILE), &format!("checkBoxes(); checkLabel({shown});"));
}

#[test]
#[ignore = "needs Chromium"]
fn a_change_is_marked_on_both_sides_with_its_rule_and_its_saving() {
    let rule = literal("solve");
    in_browser("small.html", &small("A"), &format!("checkChange('inverse', 'solve', {rule});"));
}

#[test]
fn a_blocked_solve_is_a_chain_with_a_loop_of_panels() {
    let plan = blocked_solve();
    let (arrows, dot) = (arrows(&plan), plan.to_dot());
    let nodes = arrows.iter().flatten().max().unwrap() + 1;
    assert!(
        (0..nodes - 1).all(|node| arrows.iter().any(|[from, _]| *from == node)),
        "something feeds nothing: {dot}"
    );
    assert_eq!(arrows.iter().filter(|[from, _]| *from == 0).count(), 1, "only the copy reads A: {dot}");
    for text in [dot, plan.to_html(), plan.to_string()] {
        assert!(text.contains("for each of 8 panels"), "{text}");
    }
    assert!(plan.to_string().contains(" blocks of "), "{plan}");
}

#[test]
fn a_krylov_solver_shows_its_loops_and_the_cost_of_a_step() {
    let plan = bicgstab();
    let (text, dot) = (plan.to_string(), plan.to_dot());
    // Two products with A a step, of 32 Mflop each.
    assert!(text.contains("at most 40000 steps; 64.") && !text.contains("Tflop"), "{text}");
    assert_eq!(dot.matches("subgraph cluster_loop").count(), 2);
    for state in ["active", "step", "x", "d", "r", "p", "rho"] {
        assert!(
            dot.lines().any(|line| line.contains(&format!("\"{state}\\n")) && line.contains("lavender")),
            "{state}: {dot}"
        );
    }
    assert!(arrows(&plan).iter().any(|[from, to]| from > to));
}

#[test]
#[ignore = "needs Graphviz"]
fn graphviz_draws_the_same_graph_whatever_the_labels() {
    let drawn = |label: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, small(label).to_dot()).unwrap();
        output(Command::new("dot").arg("-Tsvg").arg(file.path()))
    };
    let (plain, hostile) = (drawn("A"), drawn(HOSTILE));
    for part in ["class=\"node\"", "class=\"edge\"", "<text"] {
        assert_eq!(plain.matches(part).count(), hostile.matches(part).count());
    }
    assert!(hostile.contains("&amp;lt;\\&quot;];\\\\N</text>"), "{hostile}");
}

#[test]
fn arrows_between_kernels_are_what_passes_through_memory() {
    let dot = small("A").to_dot();
    let kernels = &dot[dot.find("cluster_kernels").unwrap()..];
    let node = |label: &str| {
        let line = kernels
            .lines()
            .find(|line| [",", "\\n"].iter().any(|end| line.contains(&format!("\"{label}{end}"))))
            .unwrap();
        line.split_whitespace().next().unwrap()
    };
    let arrows = [("G", "Kernel 0"), ("Kernel 0", "Kernel 1"), ("A", "Kernel 1"), ("b", "Kernel 1")];
    assert_eq!(kernels.matches("->").count(), arrows.len(), "{kernels}");
    for (from, to) in arrows {
        assert!(kernels.contains(&format!("{} -> {};", node(from), node(to))), "{kernels}");
    }
}

#[test]
fn a_long_program_gives_a_page_of_bounded_size_that_says_what_is_left_out() {
    let x = (0..1000).fold(Vector::<f64>::placeholder(&[10, 2]), |x, _| x.sin());
    let plan = Device::cpu().with_fusion(false).plan(&x).unwrap();
    assert_eq!(plan.to_html().matches("<article").count(), 256);
    assert!([plan.to_html(), plan.to_dot()].iter().all(|text| text.contains("744 more are not drawn")));
}
