//! A drawing that is larger than its window, and can be panned and zoomed.

use maud::{Markup, html};

/// `lines` is SVG, and `boxes` is HTML that lies over it. Both are placed in pixels.
pub fn canvas(label: &str, (width, height): (f64, f64), lines: &Markup, boxes: &Markup) -> Markup {
    html! {
        pan-zoom {
            div.tools {
                button type="button" name="out" aria-label="Zoom out" { "−" }
                button type="button" name="in" aria-label="Zoom in" { "+" }
                button type="button" name="fit" { "Fit" }
            }
            div.window tabindex="0" role="group" aria-label=(label) {
                div.drawing data-scope style=(format!("width:{width:.0}px;height:{height:.0}px")) {
                    svg { (lines) }
                    (boxes)
                }
            }
        }
    }
}

pub fn style_at(x: f64, y: f64) -> String {
    format!("left:{x:.0}px;top:{y:.0}px")
}
