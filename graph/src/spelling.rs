//! The ways in which a scene may spell a domain's names, and the slips that are refused.

use crate::Skills;
use crate::pddl::folded;

/// From this length on, two edits apart is still a slip.
const LONG_NAME: usize = 8;

/// So many words of a name are searched for a predicate's.
const MOST_WORDS: usize = 8;

/// A leading hyphen stays, as it may be a negation.
fn letters(name: &str) -> String {
    let sign = if name.trim_start().starts_with('-') { "-" } else { "" };
    sign.to_owned() + &folded(name).replace(['-', '_', ' '], "")
}

/// What `top-heavy`, `TOP_HEAVY` and `isTopHeavy` have in common.
pub(crate) fn stem(name: &str) -> String {
    let letters = letters(name);
    letters.strip_prefix("is").filter(|rest| !rest.is_empty()).unwrap_or(&letters).to_owned()
}

/// Whether `name` is `known` but for its style and a slip of the hand.
pub(crate) fn is_slip(name: &str, known: &str) -> bool {
    let is_near = |one: String, other: String| {
        let [short, long] =
            [usize::min, usize::max].map(|pick| pick(one.chars().count(), other.chars().count()));
        let most = usize::from(long > 1) + usize::from(short >= LONG_NAME);
        long - short <= most && long <= 100 && strsim::osa_distance(&one, &other) <= most
    };
    let bare = |name: &str| letters(name).replace(|it: char| !it.is_alphanumeric(), "");
    is_near(bare(name), bare(known)) || is_near(stem(name), stem(known))
}

/// Why `name` is refused.
pub(crate) fn slip(kind: &str, name: &str, meant: &str) -> String {
    format!(
        "unknown {kind} `{name}` (did you mean `{meant}`?); if it is something else, give it a less similar name"
    )
}

impl Skills {
    /// The predicate that `name` spells, in any of the usual styles, with its number of arguments.
    pub(crate) fn predicate_spelt(&self, name: &str) -> Option<(&str, usize)> {
        let vocabulary = &self.parts.vocabulary;
        let predicate =
            vocabulary.predicates.find(name).or_else(|| vocabulary.stems.get(&stem(name)).copied())?;
        Some((vocabulary.predicates.name(predicate), vocabulary.arities[predicate as usize]))
    }

    /// The same for a function, or a list whose elements are functions.
    pub(crate) fn function_spelt(&self, name: &str) -> Option<(&str, usize)> {
        let vocabulary = &self.parts.vocabulary;
        let (own, arity) = vocabulary.function_stems.get(&stem(name))?;
        let exact = vocabulary.functions.find(name);
        Some(exact.map_or((own, *arity), |it| {
            (vocabulary.functions.name(it), vocabulary.function_arities[it as usize])
        }))
    }

    /// The same for a type.
    pub(crate) fn type_spelt(&self, name: &str) -> Option<u32> {
        let vocabulary = &self.parts.vocabulary;
        vocabulary.types.find(name).or_else(|| vocabulary.type_stems.get(&stem(name)).copied())
    }

    /// The predicates that a longer `name` may state: `hot` for `state.hot` or `hot_surface`, and `on` for `lying on` or
    /// `on top of`. A relation's first word alone says too little, as in `in front of`.
    pub(crate) fn predicates_within(&self, name: &str) -> Vec<(&str, usize)> {
        let mut found = Vec::new();
        for phrase in folded(name).split(|it: char| !it.is_alphanumeric() && !"-_ ".contains(it)) {
            let mut words: Vec<_> = phrase.split(['-', '_', ' ']).filter(|it| !it.is_empty()).collect();
            if words.ends_with(&["top", "of"]) {
                words.truncate(words.len() - 2);
            }
            for cut in 0..words.len().min(MOST_WORDS) {
                found.extend(self.predicate_spelt(&words[cut..].concat()));
                found.extend(self.predicate_spelt(&words[..cut].concat()).filter(|it| it.1 < 2));
            }
        }
        found
    }

    /// A predicate or a function that `text` names, alone or in a formula. A relation's bare name states nothing.
    pub fn named_in(&self, text: &str) -> Option<&str> {
        let named = |name: &str| self.predicate_spelt(name).or_else(|| self.function_spelt(name));
        let heads = text.split('(').skip(1).filter(|_| text.starts_with('('));
        let mut in_formula = heads.filter_map(|it| named(it.split([' ', ')']).next()?));
        named(text).filter(|it| it.1 < 2).or_else(|| in_formula.next()).map(|it| it.0)
    }

    /// The predicates for which `name` may be a slip, each with its number of arguments.
    pub(crate) fn predicates_near<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, usize)> {
        let vocabulary = &self.parts.vocabulary;
        vocabulary
            .predicates
            .iter()
            .zip(vocabulary.arities.iter().copied())
            .filter(move |it| is_slip(name, it.0))
    }
}
