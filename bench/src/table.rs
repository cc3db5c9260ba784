//! Markdown tables, padded so that they also read well in a terminal.

use std::fmt;

/// The first column is text; the others align to the right.
pub struct Table {
    title: String,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(title: impl Into<String>, headings: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { title: title.into(), rows: vec![headings.into_iter().map(|heading| heading.to_string()).collect()] }
    }

    pub fn row(&mut self, name: impl Into<String>, cells: impl IntoIterator<Item = String>) {
        self.rows.push(std::iter::once(name.into()).chain(cells).collect());
    }

    /// Prints nothing for a table without rows.
    pub fn print(&self) {
        if self.rows.len() > 1 {
            println!("{self}");
        }
    }
}

/// A measured amount, to about three significant digits.
pub fn amount(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&bound| value.abs() < bound).count();
    format!("{value:.decimals$}")
}

pub fn ratio(value: f64) -> String {
    format!("{value:.2}")
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let width = |column: usize| self.rows.iter().map(|row| row[column].chars().count()).fold(3, usize::max);
        let widths: Vec<usize> = (0..self.rows[0].len()).map(width).collect();
        writeln!(out, "### {}\n", self.title)?;
        for (index, row) in self.rows.iter().enumerate() {
            write!(out, "| {:<1$} |", row[0], widths[0])?;
            row.iter().zip(&widths).skip(1).try_for_each(|(cell, &width)| write!(out, " {cell:>width$} |"))?;
            if index == 0 {
                write!(out, "\n|{}|", "-".repeat(widths[0] + 2))?;
                widths[1..].iter().try_for_each(|&width| write!(out, "{}:|", "-".repeat(width + 1)))?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up() {
        let mut table = Table::new("Time", ["Work", "ms"]);
        table.row("threads", [amount(12.34)]);
        assert_eq!(table.to_string(), "### Time\n\n| Work    |   ms |\n|---------|-----:|\n| threads | 12.3 |\n");
    }
}
