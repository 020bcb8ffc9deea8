//! A schedule as named fields of text. Stores on disk hold these words, so none of them may change its meaning.

use super::{Formulation, Loads, Mapping, Schedule, Stores};

/// Some of a schedule's fields, each a name and a value.
pub type Fields = Vec<(String, String)>;

/// A value that is spelled as one word.
trait Word: Sized {
    fn spell(&self) -> String;
    fn parse(word: &str) -> Option<Self>;
}

macro_rules! numbers {
    ($($ty:ty),*) => {$(
        impl Word for $ty {
            fn spell(&self) -> String {
                self.to_string()
            }
            fn parse(word: &str) -> Option<Self> {
                word.parse().ok()
            }
        }
    )*};
}

macro_rules! words {
    ($ty:ident { $($variant:ident = $word:literal),* $(,)? }) => {
        impl Word for $ty {
            fn spell(&self) -> String {
                match self { $($ty::$variant => $word.into()),* }
            }
            fn parse(word: &str) -> Option<Self> {
                match word { $($word => Some($ty::$variant),)* _ => None }
            }
        }
    };
}

macro_rules! fields {
    ($($field:ident),* $(,)?) => {
        impl Schedule {
            /// The fields that tuning may change.
            pub fn fields(&self) -> Fields {
                vec![$((stringify!($field).into(), self.$field.spell())),*]
            }

            /// This schedule with some fields replaced, if their values can be read. Unknown names are passed over.
            pub fn with(mut self, fields: &[(String, String)]) -> Option<Schedule> {
                for (name, value) in fields {
                    match name.as_str() {
                        $(stringify!($field) => self.$field = Word::parse(value)?,)*
                        _ => {}
                    }
                }
                Some(self.settled())
            }
        }
    };
}

numbers!(usize, u64);
words!(Mapping { Lanes = "lanes", Within = "within", Thread = "thread", SubWarp = "sub-warp", Block = "block" });
words!(Formulation { RightLooking = "right-looking", LeftLooking = "left-looking", Crout = "crout", DealtRows = "dealt-rows" });
words!(Loads { Plain = "plain", Async = "async" });
words!(Stores { Cached = "cached", Streaming = "streaming", BySize = "by-size" });
fields!(
    mapping,
    lanes,
    tiles,
    threads,
    unroll,
    accumulators,
    panel,
    formulation,
    prefetch,
    stores,
    loads,
    registers,
    headroom
);

impl Schedule {
    /// The fields in which it differs from `other`, for people.
    pub fn changes_from(&self, other: &Schedule) -> String {
        let changed = self.fields().into_iter().zip(other.fields()).filter(|(new, old)| new != old);
        let changes: Vec<String> = changed.map(|((name, value), _)| format!("{name} = {value}")).collect();
        if changes.is_empty() { "the default".into() } else { changes.join(", ") }
    }
}
