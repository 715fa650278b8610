use std::ops::{Index, Range};

/// A list of lists in one allocation.
pub(super) struct Lists<T> {
    items: Vec<T>,
    ends: Vec<u32>,
}

impl<T> Lists<T> {
    pub fn new() -> Self {
        Self { items: Vec::new(), ends: vec![0] }
    }

    /// Adds an item to the list being built.
    pub fn push(&mut self, item: T) {
        self.items.push(item);
    }

    /// Ends the list being built.
    pub fn close(&mut self) {
        self.ends.push(self.items.len() as u32);
    }

    pub fn len(&self) -> usize {
        self.ends.len() - 1
    }

    /// The items of all lists.
    pub fn items(&self) -> &[T] {
        &self.items
    }

    pub fn items_mut(&mut self) -> &mut [T] {
        &mut self.items
    }

    /// Where a list lies in [`items`](Self::items).
    pub fn span(&self, list: usize) -> Range<usize> {
        self.ends[list] as usize..self.ends[list + 1] as usize
    }
}

impl Lists<u32> {
    /// Sorts `(list, item)` pairs into `count` lists.
    pub fn grouped(count: usize, pairs: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
        let mut ends = vec![0; count + 2];
        pairs.clone().for_each(|(list, _)| ends[list as usize + 2] += 1);
        (1..ends.len()).for_each(|list| ends[list] += ends[list - 1]);
        let mut items = vec![0; ends[count + 1] as usize];
        pairs.for_each(|(list, item)| {
            let next = &mut ends[list as usize + 1];
            items[*next as usize] = item;
            *next += 1;
        });
        ends.pop();
        Self { items, ends }
    }
}

impl<T> Index<usize> for Lists<T> {
    type Output = [T];

    fn index(&self, list: usize) -> &[T] {
        &self.items[self.span(list)]
    }
}
