//! A bounded cache in memory, in which each value is built once however many threads want it.

use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rustc_hash::FxHashMap;

use crate::Result;

/// Locks a mutex whose data is whole at every moment, so that a panic elsewhere leaves nothing to repair.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Slot<V> {
    value: OnceLock<V>,
    building: Mutex<()>,
}

struct Entry<V> {
    slot: Arc<Slot<V>>,
    weight: usize,
    last_use: u64,
}

struct Entries<K, V> {
    map: FxHashMap<K, Entry<V>>,
    weight: usize,
    clock: u64,
}

pub struct Cache<K, V> {
    entries: Mutex<Entries<K, V>>,
    capacity: usize,
}

impl<K: Hash + Eq + Clone, V: Clone> Cache<K, V> {
    /// A cache whose entries weigh at most `capacity` together, or are only one.
    pub fn new(capacity: usize) -> Self {
        Cache { entries: Mutex::new(Entries { map: FxHashMap::default(), weight: 0, clock: 0 }), capacity }
    }

    /// The value for `key`. Others who want it wait while it is built, and a failure is not remembered.
    ///
    /// `build` must not run rayon jobs: a waiting worker could take up one that wants the same key.
    pub fn get(&self, key: &K, weight: usize, build: impl FnOnce() -> Result<V>) -> Result<V> {
        let slot = match self.find(key, weight) {
            Ok(value) => return Ok(value),
            Err(slot) => slot,
        };
        let _building = lock(&slot.building);
        if slot.value.get().is_none() {
            _ = slot.value.set(build()?);
        }
        Ok(slot.value.get().expect("it has been built").clone())
    }

    pub fn has(&self, key: &K) -> bool {
        lock(&self.entries).map.get(key).is_some_and(|entry| entry.slot.value.get().is_some())
    }

    /// The value, or else the slot to build it in.
    fn find(&self, key: &K, weight: usize) -> Result<V, Arc<Slot<V>>> {
        let entries = &mut *lock(&self.entries);
        entries.clock += 1;
        if let Some(entry) = entries.map.get_mut(key) {
            entry.last_use = entries.clock;
            return entry.slot.value.get().cloned().ok_or_else(|| entry.slot.clone());
        }
        entries.weight += weight;
        while entries.weight > self.capacity
            && let Some(oldest) = entries.map.values().map(|entry| entry.last_use).min()
        {
            let evicted = entries.map.extract_if(|_, entry| entry.last_use == oldest);
            entries.weight -= evicted.map(|(_, entry)| entry.weight).sum::<usize>();
        }
        let slot = Arc::new(Slot { value: OnceLock::new(), building: Mutex::new(()) });
        entries.map.insert(key.clone(), Entry { slot: slot.clone(), weight, last_use: entries.clock });
        Err(slot)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_entry_goes_first() {
        let cache = Cache::new(2);
        let get = |key: char, fresh: u32| cache.get(&key, 1, || Ok(fresh)).unwrap();
        assert_eq!([get('a', 1), get('b', 2), get('a', 3), get('c', 4)], [1, 2, 1, 4]);
        assert_eq!([get('a', 5), get('b', 6)], [1, 6]);
    }
}
