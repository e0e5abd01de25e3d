//! The filter: a view's one-line summaries, held in memory in the view's order.

use std::collections::{HashMap, HashSet};

use nucleo_matcher::chars::{normalize, to_lower_case};

use crate::model::team::Address;
use crate::store::{Cursor, Listed};

#[derive(Default)]
pub struct Index {
    /// The last audit event that the entries reflect. `None` until they are loaded.
    pub as_of: Option<i64>,
    entries: Vec<Entry>,
    /// Each packed address that an entry has, and its number. Most entries share a few.
    addresses: HashMap<String, usize>,
}

struct Entry {
    cursor: Cursor,
    /// Rules out most rows without touching their text.
    letters: u64,
    folded: Box<[u8]>,
    address: usize,
}

impl Index {
    /// Drops the `changed` proposals, or all of them, and adds those in `listing`.
    pub fn update(&mut self, changed: Option<Vec<i64>>, listing: &str, as_of: i64) {
        match changed.map(HashSet::<i64>::from_iter) {
            Some(changed) => self.entries.retain(|entry| !changed.contains(&entry.cursor.seq)),
            None => *self = Self::default(),
        }
        self.entries.extend(Listed::unpack(listing).map(|Listed { cursor, summary, address }| {
            let (known, next) = (self.addresses.get(address).copied(), self.addresses.len());
            let address =
                known.unwrap_or_else(|| *self.addresses.entry(address.to_owned()).or_insert(next));
            let folded = fold(summary).into_bytes().into_boxed_slice();
            Entry { cursor, letters: letters(&folded), folded, address }
        }));
        // The stable sort is linear on entries that are nearly in order.
        self.entries.sort_by_key(|entry| entry.cursor);
        self.as_of = Some(as_of);
    }

    /// The rows that hold every word, in the view's order. If none do, those that hold each
    /// word's letters in order, so that `rfnd` finds a refund without `rm` finding everything.
    /// Also says whether it came to that.
    pub fn matching(&self, filter: &str, admits: impl Fn(Address) -> bool) -> (Vec<Cursor>, bool) {
        let mut admitted = vec![false; self.addresses.len()];
        self.addresses.iter().for_each(|(text, at)| admitted[*at] = admits(Address::unpack(text)));
        let filter = fold(filter);
        let words: Vec<_> = filter.split_whitespace().collect();
        let finders: Vec<_> = words.iter().map(memchr::memmem::Finder::new).collect();
        let wanted = letters(words.concat().as_bytes());
        let select = |test: &dyn Fn(&[u8]) -> bool| -> Vec<Cursor> {
            let candidates = self
                .entries
                .iter()
                .filter(|entry| entry.letters & wanted == wanted && admitted[entry.address]);
            candidates.filter(|entry| test(&entry.folded)).map(|entry| entry.cursor).collect()
        };
        let exact = select(&|text| finders.iter().all(|finder| finder.find(text).is_some()));
        if !exact.is_empty() {
            return (exact, false);
        }
        (select(&|text| words.iter().all(|word| in_order(word, text))), true)
    }
}

/// Lower case, without accents.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.chars().map(|c| to_lower_case(normalize(c))).collect()
}

fn letters(text: &[u8]) -> u64 {
    text.iter().fold(0, |set, byte| set | 1 << (byte % 64))
}

fn in_order(word: &str, text: &[u8]) -> bool {
    word.bytes()
        .try_fold(text, |rest, byte| Some(&rest[memchr::memchr(byte, rest)? + 1..]))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_words_come_before_scattered_letters() {
        let mut index = Index::default();
        index.update(
            None,
            "30 1 Refund order from Málaga\n10 2 Run rm -rf build\n20 3 Refund again",
            3,
        );
        let found = |index: &Index, filter| {
            index.matching(filter, |_| true).0.iter().map(|cursor| cursor.seq).collect::<Vec<_>>()
        };
        assert_eq!(found(&index, "REFUND"), [3, 1]);
        assert_eq!(found(&index, "rm"), [2]);
        assert_eq!(found(&index, "malaga refund"), [1]);
        assert_eq!(found(&index, "rfnd"), [3, 1]);
        assert_eq!(found(&index, "zebra"), [0; 0]);
        index.update(Some(vec![3, 4]), "5 4 Refund first", 5);
        assert_eq!(found(&index, "refund"), [4, 1]);
    }
}
