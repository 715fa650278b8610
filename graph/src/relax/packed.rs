use std::ops::Index;

/// Lists of numbers in one allocation, which an exploration reads far faster than a vector of vectors.
pub(super) struct Packed {
    numbers: Vec<u32>,
    ends: Vec<u32>,
}

impl Packed {
    pub fn len(&self) -> usize {
        self.ends.len() - 1
    }

    /// For each number below `count`, the places of the lists that have it, in rising order.
    pub fn transposed(&self, count: usize) -> Self {
        let mut ends = vec![0; count + 1];
        self.numbers.iter().for_each(|&number| ends[number as usize + 1] += 1);
        (0..count).for_each(|number| ends[number + 1] += ends[number]);
        let (mut next, mut numbers) = (ends.clone(), vec![0; self.numbers.len()]);
        for list in 0..self.len() {
            for &number in &self[list] {
                numbers[next[number as usize] as usize] = list as u32;
                next[number as usize] += 1;
            }
        }
        Self { numbers, ends }
    }
}

impl<List: IntoIterator<Item = u32>> FromIterator<List> for Packed {
    fn from_iter<I: IntoIterator<Item = List>>(lists: I) -> Self {
        let mut packed = Self { numbers: Vec::new(), ends: vec![0] };
        for list in lists {
            packed.numbers.extend(list);
            packed.ends.push(packed.numbers.len() as u32);
        }
        packed
    }
}

impl Index<usize> for Packed {
    type Output = [u32];

    #[inline]
    fn index(&self, list: usize) -> &[u32] {
        &self.numbers[self.ends[list] as usize..self.ends[list + 1] as usize]
    }
}
