//! Bracketed expressions, in lower case and with their lines.

use std::fmt;

use unicode_normalization::UnicodeNormalization;

use crate::limits::{NESTING, TERMS};
use crate::{Error, Loading, Place};

#[derive(Clone, Debug)]
pub(crate) struct Expr {
    pub line: u32,
    form: Form,
}

#[derive(Clone, Debug)]
enum Form {
    Word(Box<str>),
    List(Box<[Expr]>),
}

/// An expression with its file, kept until the names in it can be resolved.
#[derive(Clone, Debug)]
pub(crate) struct Located {
    pub expr: Expr,
    pub place: Place,
}

impl Located {
    /// Reads a text that holds exactly one expression.
    pub fn parse(text: &str, place: &Place) -> Result<Self, Error> {
        match <[Expr; 1]>::try_from(parse_as(Text::Formula, text, place, &Loading::default())?) {
            Ok([expr]) => Ok(Self { expr, place: place.clone() }),
            Err(_) => Err(place.error(format!("expected one bracketed formula, found `{}`", shorten(text)))),
        }
    }
}

/// A name with the types that it may have. No type means `object`.
pub(crate) struct Typed<'a> {
    pub name: &'a str,
    pub types: Vec<&'a str>,
    pub line: u32,
}

impl Expr {
    pub fn word(&self) -> Option<&str> {
        match &self.form {
            Form::Word(word) => Some(word),
            Form::List(_) => None,
        }
    }

    /// The items of a list. A word has none.
    pub fn items(&self) -> &[Expr] {
        match &self.form {
            Form::Word(_) => &[],
            Form::List(items) => items,
        }
    }

    pub fn into_items(self) -> Vec<Expr> {
        match self.form {
            Form::Word(_) => Vec::new(),
            Form::List(items) => items.into(),
        }
    }

    /// The first word and the rest. A bare word counts as a list of one, as in `(when (a) dead)`.
    pub fn split(&self) -> Option<(&str, &[Expr])> {
        match &self.form {
            Form::Word(word) => Some((word, &[])),
            Form::List(items) => Some((items.first()?.word()?, &items[1..])),
        }
    }

    /// A list of `items`, on this expression's line.
    pub fn with_items(&self, items: impl IntoIterator<Item = Expr>) -> Self {
        Self { line: self.line, form: Form::List(items.into_iter().collect()) }
    }

    /// `(head rest...)`, on this expression's line.
    pub fn form(&self, head: &str, rest: impl IntoIterator<Item = Expr>) -> Self {
        self.with_items([self.with_word(head)].into_iter().chain(rest))
    }

    /// `word`, on this expression's line.
    pub fn with_word(&self, word: &str) -> Self {
        Self { line: self.line, form: Form::Word(word.into()) }
    }

    /// The same, with each outermost part for which `replacement` gives something replaced by that.
    pub fn replace(&self, replacement: &impl Fn(&Self) -> Option<Self>) -> Self {
        replacement(self).unwrap_or_else(|| match &self.form {
            Form::Word(_) => self.clone(),
            Form::List(items) => self.with_items(items.iter().map(|item| item.replace(replacement))),
        })
    }

    pub fn mentions(&self, word: &str) -> bool {
        self.word() == Some(word) || self.items().iter().any(|item| item.mentions(word))
    }

    /// Its words and lists.
    pub fn size(&self) -> usize {
        1 + self.items().iter().map(Self::size).sum::<usize>()
    }

    pub fn is_empty_list(&self) -> bool {
        self.word().is_none() && self.items().is_empty()
    }

    /// A finite decimal, or a fraction such as `2/5`.
    pub fn number(&self) -> Option<f64> {
        let word = self.word()?;
        let (above, below) = word.split_once('/').unwrap_or((word, "1"));
        Some(above.parse::<f64>().ok()? / below.parse::<f64>().ok()?).filter(|number| number.is_finite())
    }

    /// The start of the expression, for a message.
    pub fn brief(&self) -> String {
        shorten(&self.to_string())
    }

    /// Reads `a b - type c -type d - (either x y) e`.
    pub fn typed_list<'a>(items: &'a [Expr], file: &Place) -> Result<Vec<Typed<'a>>, Error> {
        let (mut list, mut untyped_from) = (Vec::<Typed>::new(), 0);
        let mut items = items.iter();
        while let Some(item) = items.next() {
            let place = file.at(item.line);
            let word = item
                .word()
                .ok_or_else(|| place.error(format!("expected a name, found `{}`", item.brief())))?;
            let types = match word.strip_prefix('-') {
                None if word.ends_with('-') => {
                    return Err(place
                        .error(format!("`{word}` ends in a hyphen; put a space before the `-` of a type")));
                }
                None => {
                    list.push(Typed { name: word, types: Vec::new(), line: item.line });
                    continue;
                }
                Some("") => match items.next().map(|next| (next.word(), next.split())) {
                    Some((Some(name), _)) => Some(vec![name]),
                    Some((_, Some(("either", names)))) => names.iter().map(Expr::word).collect(),
                    _ => None,
                },
                Some(name) => Some(vec![name]),
            };
            let types =
                types.ok_or_else(|| place.error("expected a type or `(either TYPE...)` after `-`"))?;
            list[untyped_from..].iter_mut().for_each(|typed| typed.types.clone_from(&types));
            untyped_from = list.len();
        }
        Ok(list)
    }
}

fn shorten(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let Some(word) = self.word() {
            return formatter.write_str(word);
        }
        formatter.write_str("(")?;
        for (index, item) in self.items().iter().enumerate() {
            write!(formatter, "{}{item}", if index == 0 { "" } else { " " })?;
        }
        formatter.write_str(")")
    }
}

/// The one spelling of a name: in lower case, and with accents composed, which some keyboards and editors do not do.
pub(crate) fn folded(name: &str) -> String {
    if name.is_ascii() { name.to_ascii_lowercase() } else { name.to_lowercase().nfc().collect() }
}

/// Whether `character` ends a word. A byte-order mark counts as space wherever joined files leave one.
pub(crate) fn is_separator(character: char) -> bool {
    character.is_whitespace() || matches!(character, '(' | ')' | ';' | '\u{feff}')
}

/// What a text is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Text {
    /// PDDL, in which a comma or the `?` of a variable ends a name.
    File,
    /// A formula or a fact about a JSON scene, whose names may have either inside them.
    Formula,
}

/// The word that `rest` starts with.
fn first_word(kind: Text, rest: &str) -> &str {
    let ends_word = |&(at, character): &(usize, char)| {
        let starts_variable =
            || at > 0 && character == '?' && rest[at + 1..].starts_with(char::is_alphanumeric);
        is_separator(character) || kind == Text::File && (character == ',' || starts_variable())
    };
    rest[..rest.char_indices().find(ends_word).map_or(rest.len(), |(at, _)| at)].trim_end_matches(',')
}

/// The word such as `0,5` or `1,000.5` that `rest` starts with, if it does.
fn number_with_comma(rest: &str) -> Option<&str> {
    let whole =
        &rest[..rest.find(|it: char| !it.is_ascii_digit() && !"-,.".contains(it)).unwrap_or(rest.len())];
    (whole.trim_end_matches(',').contains(',') && rest[whole.len()..].starts_with(is_separator))
        .then_some(whole)
}

/// The words that stand only directly in a section of a definition. One at another depth shows where a bracket is amiss.
const LANDMARKS: [&str; 16] = [
    ":types",
    ":constants",
    ":predicates",
    ":functions",
    ":derived",
    ":action",
    ":durative-action",
    ":parameters",
    ":precondition",
    ":condition",
    ":effect",
    ":objects",
    ":init",
    ":goal",
    ":constraints",
    ":metric",
];

/// The expressions of a file. The limit on nesting keeps every walk over them shallow.
pub(crate) fn parse(text: &str, start: &Place, loading: &Loading) -> Result<Vec<Expr>, Error> {
    parse_as(Text::File, text, start, loading)
}

fn parse_as(kind: Text, text: &str, start: &Place, loading: &Loading) -> Result<Vec<Expr>, Error> {
    let (mut rest, mut line) = (text, start.line);
    let (mut items, mut open, mut terms, mut astray) = (Vec::new(), Vec::new(), 0, None);
    for count in 0.. {
        loading.poll(count)?;
        let Some(next) = rest.chars().next() else { break };
        let mut length = next.len_utf8();
        match next {
            '\r' if rest.starts_with("\r\n") => {}
            '\n' | '\r' => line += 1,
            ';' => length = rest.find(['\n', '\r']).unwrap_or(rest.len()),
            '(' => {
                open.push((items.len(), line));
                if open.len() > NESTING.most {
                    NESTING.check(open.len(), &start.at(line))?;
                }
            }
            ')' => {
                let Some((from, line)) = open.pop() else {
                    return Err(astray.unwrap_or_else(|| start.at(line).error("this `)` closes nothing")));
                };
                terms += 1;
                let form = Form::List(items.drain(from..).collect());
                items.push(Expr { line, form });
            }
            _ if is_separator(next) || next == ',' => {}
            _ => {
                let is_after_comma = text[..text.len() - rest.len()].ends_with(',');
                if kind == Text::File
                    && !is_after_comma
                    && let Some(number) = number_with_comma(rest)
                {
                    let cause = format!(
                        "`{}` has a comma; write a number with a point alone, and a space between two",
                        shorten(number)
                    );
                    return Err(start.at(line).error(cause));
                }
                length = first_word(kind, rest).len();
                let word = folded(&rest[..length]);
                let depth = if word == "define" { Some(1) } else { LANDMARKS.contains(&&*word).then_some(2) };
                if let Some(depth) = depth.filter(|&depth| depth != open.len() && astray.is_none()) {
                    let fault =
                        if open.len() > depth { "a `(` is never closed" } else { "there is a `)` too many" };
                    astray = Some(start.at(line).error(format!("{fault} before this `{word}`")));
                }
                items.push(Expr { line, form: Form::Word(word.into()) });
                terms += 1;
            }
        }
        TERMS.check(terms, start)?;
        rest = &rest[length..];
    }
    match open.last() {
        Some(&(_, line)) => Err(astray.unwrap_or_else(|| start.at(line).error("this `(` is never closed"))),
        None => Ok(items),
    }
}
