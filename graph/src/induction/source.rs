//! Edits the text of a domain, and keeps its comments and its layout.

use std::ops::Range;

use crate::pddl::{folded, is_separator, laid_out};

type Span = Range<usize>;

pub(super) struct Source<'a> {
    text: &'a str,
    /// The domain's definition, and its parts.
    whole: Span,
    sections: Vec<Span>,
    edits: Vec<(Span, String)>,
}

/// The words and lists that stand in `span` of `text`, whose brackets match.
fn items(text: &str, span: Span) -> Vec<Span> {
    let (mut items, mut depth, mut in_comment, mut in_word) = (Vec::<Span>::new(), 0, false, false);
    for (at, character) in text[span.clone()].char_indices().map(|(at, it)| (at + span.start, it)) {
        in_comment = character == ';' || in_comment && !matches!(character, '\n' | '\r');
        let is_letter = !in_comment && !is_separator(character) && character != ',';
        if depth == 0 && (is_letter && !in_word || !in_comment && character == '(') {
            items.push(at..at);
        }
        if let Some(last) = items.last_mut().filter(|_| is_letter || !in_comment && character == ')') {
            last.end = at + character.len_utf8();
        }
        depth += if in_comment { 0 } else { i32::from(character == '(') - i32::from(character == ')') };
        in_word = is_letter;
    }
    items
}

impl<'a> Source<'a> {
    /// `text` has been read as a domain.
    pub fn new(text: &'a str) -> Self {
        let mut source = Self { text, whole: 0..0, sections: Vec::new(), edits: Vec::new() };
        let is_domain =
            |it: &Span| source.within(it).get(1).is_some_and(|header| source.head(header) == "domain");
        source.whole = items(text, 0..text.len()).into_iter().find(is_domain).unwrap_or_default();
        source.sections = source.within(&source.whole).into_iter().skip(1).collect();
        source
    }

    fn within(&self, list: &Span) -> Vec<Span> {
        if self.text[list.clone()].starts_with('(') {
            items(self.text, list.start + 1..list.end - 1)
        } else {
            Vec::new()
        }
    }

    fn head(&self, list: &Span) -> String {
        self.within(list).first().map_or(String::new(), |it| folded(&self.text[it.clone()]))
    }

    fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind(['\n', '\r']).map_or(0, |it| it + 1)
    }

    /// Adds `text` after the last item of a list.
    fn append(&mut self, list: &Span, text: String) {
        let end = self.within(list).last().map_or(list.start, |it| it.end);
        self.edits.push((end..end, text));
    }

    fn action(&self, skill: usize) -> Span {
        let mut actions =
            self.sections.iter().filter(|it| matches!(&*self.head(it), ":action" | ":durative-action"));
        actions.nth(skill).cloned().unwrap_or_default()
    }

    /// Gives `key` of a skill this `value`.
    pub fn set(&mut self, skill: usize, key: &str, value: &str) {
        let action = self.action(skill);
        let parts = self.within(&action);
        let has = |key: &str| parts.windows(2).find(|it| folded(&self.text[it[0].clone()]) == key);
        match (has(key), has(":effect")) {
            (Some(pair), _) => {
                let column = self.text[self.line_start(pair[1].start)..pair[1].start].chars().count();
                self.edits.push((pair[1].clone(), laid_out(value, column)));
            }
            (None, Some(effect)) => {
                self.edits.push((effect[0].start..effect[0].start, format!("{key} {value}\n    ")))
            }
            (None, None) => self.append(&action, format!("\n    {key} {}", laid_out(value, 5 + key.len()))),
        }
    }

    /// Puts whole `lines` before a skill.
    pub fn precede(&mut self, skill: usize, lines: &str) {
        let start = self.action(skill).start;
        let line = self.line_start(start);
        self.edits.push(match self.text[line..start].trim().is_empty() {
            true => (line..line, lines.to_owned()),
            false => (start..start, format!("\n{lines}  ")),
        });
    }

    /// Adds those of `entries` that the section `name` lacks, and the section if it declares anything. Sections are added in their order.
    pub fn declare(&mut self, name: &str, entries: &[String]) {
        const ORDER: [&str; 7] =
            ["domain", ":requirements", ":types", ":constants", ":predicates", ":functions", ":constraints"];
        let own = self.sections.iter().find(|it| self.head(it) == name).cloned();
        if let Some(own) = own.filter(|_| name != ":constraints") {
            let old: Vec<_> = self.within(&own).into_iter().map(|it| folded(&self.text[it])).collect();
            let new: String =
                entries.iter().filter(|it| !old.contains(it)).map(|it| format!(" {it}")).collect();
            // After untyped names, a typed one would give them its type.
            let first = self.within(&own)[0].end;
            if name == ":constants" { self.edits.push((first..first, new)) } else { self.append(&own, new) }
        } else if !entries.is_empty() && name != ":requirements" {
            let is_earlier = |it: &&Span| {
                ORDER.iter().take_while(|it| **it != name).any(|earlier| *earlier == self.head(it))
            };
            let end = self.sections.iter().rfind(is_earlier).map_or(0, |it| it.end);
            self.edits.push((end..end, format!("\n{}", super::document::section(name, entries).trim_end())));
        }
    }

    pub fn add_action(&mut self, text: &str) {
        self.append(&self.whole.clone(), format!("\n\n{text}"));
    }

    pub fn finish(mut self) -> String {
        self.edits.sort_by_key(|it| it.0.start);
        let (mut text, mut done) = (String::new(), 0);
        for (span, new) in self.edits {
            text += &self.text[done..span.start];
            text += &if self.text.contains("\r\n") { new.replace('\n', "\r\n") } else { new };
            done = span.end;
        }
        text + &self.text[done..]
    }
}
