//! Line plots with logarithmic axes, as SVG.

use plotters::coord::combinators::WithKeyPoints;
use plotters::prelude::*;

/// Colours that stay apart for the colour-blind, from Okabe and Ito.
const COLOURS: [RGBColor; 4] =
    [RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(120, 120, 120), RGBColor(0, 158, 115)];

/// How much of the data's height is left free above it.
const LEGEND_ROOM: f64 = 0.5;

pub struct Plot {
    pub title: String,
    axes: [&'static str; 2],
    lines: Vec<(&'static str, Vec<(f64, f64)>)>,
}

impl Plot {
    pub fn new(title: &str, axes: [&'static str; 2], lines: &[&'static str]) -> Plot {
        Plot { title: title.into(), axes, lines: lines.iter().map(|name| (*name, Vec::new())).collect() }
    }

    /// Adds a point to each line.
    pub fn add(&mut self, x: usize, ys: impl IntoIterator<Item = f64>) {
        self.lines.iter_mut().zip(ys).for_each(|((_, points), y)| points.push((x as f64, y)));
    }

    /// The picture, if there are any points.
    pub fn to_svg(&self) -> Option<String> {
        let points = || self.lines.iter().flat_map(|(_, points)| points.iter().copied());
        let (xs, ys): (Vec<f64>, Vec<f64>) = points().unzip();
        let (xs, ys) = (axis(&xs, 0.0)?, axis(&ys, LEGEND_ROOM)?);

        let mut svg = String::new();
        let draw = |svg: &mut String| -> Result<(), Box<dyn std::error::Error>> {
            let area = SVGBackend::with_string(svg, (720, 400)).into_drawing_area();
            area.fill(&WHITE)?;
            let mut chart = ChartBuilder::on(&area);
            chart
                .caption(&self.title, ("sans-serif", 20))
                .margin(12)
                .margin_right(40)
                .x_label_area_size(44)
                .y_label_area_size(64);
            let mut chart = chart.build_cartesian_2d(xs, ys)?;
            let number = |value: &f64| format!("{}", (value * 1e4).round() / 1e4);
            let mut mesh = chart.configure_mesh();
            mesh.x_desc(self.axes[0])
                .y_desc(format!("{}; lower is better", self.axes[1]))
                .x_label_formatter(&number)
                .y_label_formatter(&number);
            mesh.max_light_lines(0).bold_line_style(BLACK.mix(0.1));
            mesh.label_style(("sans-serif", 15)).draw()?;
            for ((name, points), colour) in self.lines.iter().zip(COLOURS) {
                let style = colour.filled().stroke_width(2);
                let line = chart.draw_series(LineSeries::new(points.iter().copied(), style).point_size(3))?;
                line.label(*name).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
            }
            let mut legend = chart.configure_series_labels();
            legend.position(SeriesLabelPosition::UpperRight).background_style(WHITE.mix(0.85));
            legend.label_font(("sans-serif", 15)).draw()?;
            Ok(area.present()?)
        };
        draw(&mut svg).expect("drawing to a string cannot fail");
        Some(svg)
    }
}

/// An axis that holds the values, and `room` times their span above them. Its ticks are round numbers.
fn axis(values: &[f64], room: f64) -> Option<WithKeyPoints<LogCoord<f64>>> {
    let least = values.iter().copied().reduce(f64::min)? / 1.15;
    let most = values.iter().copied().reduce(f64::max)? * 1.15;
    let range = least..most * (most / least).powf(room);
    let steps: &[f64] = match range.end / least {
        ..20.0 => &[1.0, 1.5, 2.0, 3.0, 5.0, 7.0],
        ..1e3 => &[1.0, 2.0, 5.0],
        _ => &[1.0],
    };
    let ticks = (-4..10).flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
    let ticks = ticks.filter(|tick| range.contains(tick)).collect();
    Some(range.log_scale().with_key_points(ticks))
}
