//! Pieces of a file, joined for syn, with the way back to their places.

use std::ops::Range;

pub(in crate::index) struct Excerpt {
    pub(in crate::index) text: String,
    /// Where each piece starts here, and in the file.
    starts: Vec<(usize, usize)>,
}

impl Excerpt {
    pub(in crate::index) fn of(file: &str, pieces: impl IntoIterator<Item = Range<usize>>) -> Self {
        let mut excerpt = Self { text: String::new(), starts: Vec::new() };
        for piece in pieces {
            // A constant whose value has been cut needs one in its place.
            if excerpt.text.ends_with("=\n") && file[piece.clone()].starts_with(';') {
                excerpt.text.push('_');
            }
            excerpt.starts.push((excerpt.text.len(), piece.start));
            excerpt.text.push_str(&file[piece]);
            excerpt.text.push('\n');
        }
        excerpt
    }

    pub(in crate::index) fn without(file: &str, cuts: &[Range<usize>]) -> Self {
        let mut cuts = cuts.to_vec();
        cuts.sort_unstable_by_key(|cut| cut.start);
        cuts.push(file.len()..file.len());
        let mut at = 0;
        let pieces = cuts.into_iter().filter_map(|cut| {
            let piece = at..cut.start;
            at = at.max(cut.end);
            file.get(piece.clone())
                .is_some_and(|text| !text.trim_ascii().is_empty())
                .then_some(piece)
        });
        Self::of(file, pieces)
    }

    /// The place in the file of a place in the excerpt.
    pub(in crate::index) fn origin(&self, offset: usize) -> usize {
        let piece = self.starts.partition_point(|&(start, _)| start <= offset).checked_sub(1);
        piece.map_or(0, |piece| self.starts[piece].1 + (offset - self.starts[piece].0))
    }
}
