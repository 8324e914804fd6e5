//! Draws each event as a line across three panels, with a bar for each server on a log scale.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::COLUMNS;
use crate::compare::plot::colour;
use crate::compare::report::Row;
use crate::compare::servers::Contender;

const WIDTH: u32 = 960;
const NAMES_WIDTH: u32 = 130;
const LEGEND_HEIGHT: u32 = 32;
const LINE_HEIGHT: u32 = 22;
/// The part of a line that its bars fill.
const FILLED: f64 = 0.75;
const SHORTEST_MILLIS: f64 = 0.05;

pub fn draw(contenders: &[Contender], lines: &[(&str, [Row; 3])], path: &Path) -> Result<()> {
    let height = LEGEND_HEIGHT + 90 + LINE_HEIGHT * lines.len() as u32;
    let root = SVGBackend::new(path, (WIDTH, height)).into_drawing_area();
    root.fill(&WHITE)?;
    let text = |side| TextStyle::from(("sans-serif", 15)).pos(Pos::new(side, VPos::Center));
    let (legend, panels) = root.margin(0, 0, NAMES_WIDTH, 0).split_vertically(LEGEND_HEIGHT);
    for (&who, x) in contenders.iter().zip((10..).step_by(100)) {
        legend.draw(&Rectangle::new([(x, 11), (x + 20, 21)], colour(who).filled()))?;
        legend.draw_text(who.name(), &text(HPos::Left), (x + 26, 16))?;
    }
    let cells = lines.iter().flat_map(|(_, rows)| rows).flat_map(|row| row.cells.values());
    let longest = cells.map(|cell| cell.value).fold(10.0, f64::max);
    let thickness = FILLED / contenders.len() as f64;
    for (column, panel) in panels.split_evenly((1, COLUMNS.len())).iter().enumerate() {
        let millis = (SHORTEST_MILLIS..1.5 * longest).log_scale();
        let mut chart = ChartBuilder::on(panel)
            .caption(COLUMNS[column].1, ("sans-serif", 17))
            .margin(10)
            .x_label_area_size(22)
            .top_x_label_area_size(22)
            .build_cartesian_2d(millis, lines.len() as f64..0.0)?;
        (chart.configure_mesh().disable_y_mesh().disable_y_axis().max_light_lines(0))
            .x_labels(7)
            .x_label_formatter(&|&millis| match millis {
                1000.0.. => format!("{} s", millis / 1000.0),
                1.0.. => format!("{millis} ms"),
                _ => format!("{millis:.1}"),
            })
            .draw()?;
        for (line, (name, rows)) in lines.iter().enumerate() {
            if column == 0 {
                let (x, y) = chart.backend_coord(&(SHORTEST_MILLIS, line as f64 + 0.5));
                root.draw_text(name, &text(HPos::Right), (x - 8, y))?;
            }
            chart.draw_series(rows[column].cells.iter().enumerate().map(
                |(at, (&who, cell))| {
                    let top = line as f64 + (1.0 - FILLED) / 2.0 + at as f64 * thickness;
                    let corners = [(SHORTEST_MILLIS, top), (cell.value, top + thickness)];
                    Rectangle::new(corners, colour(who).filled())
                },
            ))?;
        }
    }
    Ok(root.present()?)
}
