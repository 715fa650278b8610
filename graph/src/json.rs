//! What any JSON text must pass before it is decoded.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::{Error, Place};

/// The most values in a scene or a request, as [`check_json`] counts them.
pub const MOST_JSON_VALUES: usize = 2_000_000;

/// A decoded object takes about as much memory as this many other values.
const OBJECT: usize = 10;

/// Refuses a text that gives a key twice, of which a decoder would keep the last, or that has more than `most` values. An object
/// counts as ten.
pub fn check_json(text: &[u8], place: &Place, most: usize) -> Result<(), Error> {
    let left = Cell::new(Some(most));
    let checked = Check(&left).deserialize(&mut serde_json::Deserializer::from_slice(text));
    checked.map_err(|error| match left.get() {
        None => {
            Error::TooLarge { place: place.clone(), what: "JSON values, with an object as ten", limit: most }
        }
        Some(_) => Error::from_json(&error, place),
    })
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// It holds how many values may still come.
#[derive(Clone, Copy)]
struct Check<'a>(&'a Cell<Option<usize>>);

impl Check<'_> {
    fn count<E: de::Error>(self, values: usize) -> Result<(), E> {
        self.0.set(self.0.get().and_then(|left| left.checked_sub(values)));
        self.0.get().map(drop).ok_or_else(|| E::custom("too many values"))
    }
}

impl<'de> DeserializeSeed<'de> for Check<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! count_each {
    ($($visit:ident($($kind:ty)?)),+) => {
        $(fn $visit<E: de::Error>(self $(, _: $kind)?) -> Result<(), E> {
            self.count(1)
        })+
    };
}

impl<'de> Visitor<'de> for Check<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    count_each!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        self.count(1)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let mut keys = Vec::new();
        while let Some(Key(key)) = entries.next_key()? {
            // A number's name ignores case and spacing.
            let is_term = key.starts_with('(');
            keys.push(if is_term {
                Vec::from_iter(key.to_lowercase().split_whitespace()).join(" ").into()
            } else {
                key
            });
            entries.next_value_seed(self)?;
        }
        keys.sort_unstable();
        match keys.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(de::Error::custom(format!("`{}` is given twice", pair[0]))),
            None => self.count(OBJECT),
        }
    }
}
