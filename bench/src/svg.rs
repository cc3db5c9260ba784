//! What the charts share of SVG. Words are not escaped: they are the harness's own.

pub fn document(width: f64, height: f64, shapes: &[String]) -> String {
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' viewBox='0 0 {width} {height}' \
         font-family='sans-serif' font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n{}\n</svg>\n",
        shapes.join("\n")
    )
}

pub fn text(x: f64, y: f64, anchor: &str, bold: bool, words: &str) -> String {
    let weight = if bold { " font-weight='bold'" } else { "" };
    format!("<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}' fill='#222'{weight}>{words}</text>")
}
