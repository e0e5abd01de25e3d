//! Replies kept for conditional requests, for as long as they are still asked for.

use std::collections::HashMap;

use url::Url;

use crate::model::time::{Period, Time};

/// Several polls of any backend at its usual pace.
const GENERATION: Period = Period::minutes(1);
const GENERATION_BYTES: usize = 32 << 20;

/// What goes unused for a whole generation is dropped, so that finished items do not pile up.
pub struct Cache<T> {
    recent: HashMap<Url, (T, usize)>,
    older: HashMap<Url, (T, usize)>,
    began_at: Time,
    bytes: usize,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { recent: HashMap::new(), older: HashMap::new(), began_at: Time::default(), bytes: 0 }
    }
}

impl<T: Clone> Cache<T> {
    pub fn get(&mut self, url: &Url, now: Time) -> Option<T> {
        let (kept, size) = self.recent.get(url).cloned().or_else(|| self.older.remove(url))?;
        self.put(url, kept.clone(), size, now);
        Some(kept)
    }

    pub fn put(&mut self, url: &Url, value: T, size: usize, now: Time) {
        if now - self.began_at >= GENERATION || self.bytes > GENERATION_BYTES {
            (self.older, self.began_at, self.bytes) = (std::mem::take(&mut self.recent), now, 0);
        }
        let replaced = self.recent.insert(url.clone(), (value, size));
        self.bytes = self.bytes + size - replaced.map_or(0, |(_, size)| size);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_polled_stays_and_what_was_read_once_goes() {
        let [list, item] =
            ["list", "item"].map(|path| Url::parse(&format!("https://a.example/{path}")).unwrap());
        let (mut cache, at) = (Cache::default(), |seconds: i64| Time(seconds * 1000));
        cache.put(&list, 1, 10, at(0));
        cache.put(&item, 2, 10, at(0));
        assert!((1..=10).all(|poll| cache.get(&list, at(poll * 15)) == Some(1)));
        assert_eq!((cache.get(&item, at(150)), cache.bytes), (None, 10));
    }
}
