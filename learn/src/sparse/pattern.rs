use crate::{Part, vectorised};

/// Where a matrix of zeros and ones has its ones, in compressed sparse rows.
#[derive(Clone, Debug)]
pub struct Pattern {
    /// Where each row starts in `columns`, and then where the last one ends.
    starts: Vec<u32>,
    columns: Vec<u32>,
    column_count: usize,
}

impl Pattern {
    /// Each row has `each` ones, at the next `each` of `columns`. A column that is listed twice counts twice.
    pub fn regular(columns: Vec<u32>, each: usize, column_count: usize) -> Self {
        let starts = (0..=columns.len() as u32).step_by(each.max(1)).collect();
        Self { starts, columns, column_count }
    }

    /// The pattern with rows and columns exchanged, by a counting sort. Each new row is in rising order.
    ///
    /// # Panics
    ///
    /// If a column is not below the column count.
    pub fn transposed(&self) -> Self {
        let mut starts = vec![0_u32; self.column_count + 1];
        for &column in &self.columns {
            starts[column as usize + 1] += 1;
        }
        for column in 0..self.column_count {
            starts[column + 1] += starts[column];
        }
        let mut next = starts.clone();
        let mut columns = vec![0; self.columns.len()];
        for (row, own) in self.rows().enumerate() {
            for &column in own {
                columns[next[column as usize] as usize] = row as u32;
                next[column as usize] += 1;
            }
        }
        Self { starts, columns, column_count: self.row_count() }
    }

    /// What a device needs of it: the starts, and then the columns.
    pub fn part(&self) -> Part {
        Part::Indices([&self.starts[..], &self.columns].concat())
    }

    /// The columns of each row's ones.
    pub fn rows(&self) -> impl Iterator<Item = &[u32]> {
        self.starts.windows(2).map(|span| &self.columns[span[0] as usize..span[1] as usize])
    }

    /// Adds its product with `table` to `out`. Both are row-major with `width` columns.
    pub(crate) fn add_product(&self, table: &[f32], out: &mut [f32], width: usize) {
        vectorised(
            #[inline(always)]
            || {
                for (sums, columns) in out.chunks_exact_mut(width.max(1)).zip(self.rows()) {
                    for &column in columns {
                        let terms = &table[column as usize * width..][..width];
                        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
                    }
                }
            },
        );
    }

    pub(crate) fn row_count(&self) -> usize {
        self.starts.len() - 1
    }

    pub(crate) fn column_count(&self) -> usize {
        self.column_count
    }

    pub(crate) fn columns(&self) -> &[u32] {
        &self.columns
    }
}
