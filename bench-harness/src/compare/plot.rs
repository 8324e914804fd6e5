//! Draws a report as groups of bars, each scaled to the better peer of its row.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::report::{Report, Row};
use super::servers::Contender;

const WIDTH: u32 = 960;
const BAR_HEIGHT: u32 = 14;
/// Longer bars are cut here, so that one outlier does not flatten the rest.
const LONGEST: f64 = 8.0;

/// From Okabe and Ito's palette, which stays distinct under colour blindness.
pub fn colour(contender: Contender) -> RGBColor {
    match contender {
        Contender::Ringkv => RGBColor(0, 114, 178),
        Contender::Redis => RGBColor(213, 94, 0),
        Contender::Valkey => RGBColor(230, 159, 0),
        Contender::Ceiling => RGBColor(170, 170, 170),
    }
}

/// Each bar's contender, value and length.
fn bars(row: &Row) -> impl Iterator<Item = (Contender, f64, f64)> {
    let unit = row.best(Contender::is_peer).or_else(|| row.best(|_| true)).unwrap_or(1.0);
    row.cells.iter().map(move |(&who, cell)| {
        (who, cell.value, row.figure.advantage(cell.value, unit).clamp(0.0, LONGEST))
    })
}

pub fn draw(report: &Report, path: &Path) -> Result<()> {
    // Each row has a line for each bar, and an empty one.
    let lines: usize = report.rows.iter().map(|row| row.cells.len() + 1).sum();
    let longest = report.rows.iter().flat_map(bars).map(|(.., length)| length).fold(1.0, f64::max);
    let root = SVGBackend::new(path, (WIDTH, 100 + BAR_HEIGHT * lines as u32)).into_drawing_area();
    root.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&root)
        .caption(
            "Relative to the better of Redis and Valkey (longer is better)",
            ("sans-serif", 20),
        )
        .margin(12)
        .margin_left(170)
        .x_label_area_size(30)
        .build_cartesian_2d(0.0..longest * 1.2, lines as f64..0.0)?;
    (chart.configure_mesh().disable_y_mesh().disable_y_axis().max_light_lines(0))
        .x_label_formatter(&|ratio| format!("{ratio:.1}x"))
        .draw()?;

    let text = |side| TextStyle::from(("sans-serif", 14)).pos(Pos::new(side, VPos::Center));
    let mut line = 0.5;
    for row in &report.rows {
        let (x, y) = chart.backend_coord(&(0.0, line + row.cells.len() as f64 / 2.0));
        root.draw_text(&row.name, &text(HPos::Right), (x - 8, y))?;
        for (who, value, length) in bars(row) {
            let corners = [(0.0, line), (length, line + 0.9)];
            chart.plotting_area().draw(&Rectangle::new(corners, colour(who).filled()))?;
            let label = format!("{} {}", who.name(), row.figure.format(value));
            let (x, y) = chart.backend_coord(&(length, line + 0.5));
            root.draw_text(&label, &text(HPos::Left), (x + 4, y))?;
            line += 1.0;
        }
        line += 1.0;
    }
    Ok(root.present()?)
}
