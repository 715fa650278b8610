//! What a rule about risk can read. No input names an object, so each means the same in a scene of any size.

use serde::{Deserialize, Serialize};
use subgoal_graph::Signature;

use crate::network::{BOX, Column, Geometry};

/// A rule reads facts of up to this many objects, and the numbers of as many of a subgoal's arguments.
pub(super) const MOST_ROLES: usize = 4;

/// Beside x, y and z, two boxes are compared along the first one's length and across it, since a hand turns with what it holds.
pub(super) const LENGTHWISE: usize = 3;
pub(super) const CROSSWISE: usize = 4;

/// What an object is to a subgoal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    Argument(usize),
    /// The object whose numbers the subgoal changes, as it will be.
    Moved,
    /// Each of the objects around it in turn.
    Neighbour,
    /// Any object that has no other role.
    Other,
}

/// A fact, with roles for its objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Pattern {
    pub predicate: usize,
    pub roles: [Option<Role>; MOST_ROLES],
}

/// A number of one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Quantity {
    Column(usize),
    /// Of its box, along an axis.
    Size(usize),
}

/// A number of a first object and a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Comparison {
    /// The second's, less the first's.
    Difference(Quantity),
    Apart(Quantity),
    Sum(Quantity),
    /// Between their places, whose coordinates are these columns.
    Distance([Option<usize>; 3]),
    /// Along an axis: the gap between their boxes, how far the second's centre lies beyond the first's, the size of that, and
    /// the least room around the first within the second.
    Gap(usize),
    Offset(usize),
    Misalignment(usize),
    Inset(usize),
    /// The larger of the gaps along x and y.
    Clearance,
    /// One of the geometry's measures, or of its functions of two objects.
    Measure(usize),
    Relation(usize),
}

/// The first five are flags, which hold or do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Input {
    Skill(usize),
    Type(Role, u32),
    Fact(Pattern),
    /// A fact about a neighbour and one about an argument, which share their other object.
    Chain(Pattern, Pattern),
    /// That an object lacks the attribute which starts at this column. With no role, the column is one that all share.
    Missing(Option<Role>, usize),
    /// The probability of a fact that the log is unsure of.
    Confidence(Pattern),
    /// A column that all objects share.
    Number(usize),
    Control(usize),
    Own(Role, Quantity),
    Pair(Role, Role, Comparison),
}

impl Input {
    pub fn is_flag(self) -> bool {
        matches!(self, Self::Skill(_) | Self::Type(..) | Self::Fact(_) | Self::Chain(..) | Self::Missing(..))
    }

    /// Whether it says how far apart two objects are.
    pub fn is_distance(self) -> bool {
        use Comparison::{Clearance, Distance, Gap, Inset, Misalignment};
        matches!(self, Self::Pair(.., Distance(_) | Gap(_) | Misalignment(_) | Inset(_) | Clearance))
    }

    /// Whether asking for a high value, or else for a low one, picks out the few neighbours that are close or related to the subgoal.
    pub fn singles_out(self, is_high: bool) -> bool {
        let relates = |it: Pattern| it.roles.iter().any(|role| matches!(role, Some(Role::Argument(_))));
        match self {
            Self::Fact(pattern) | Self::Confidence(pattern) => is_high && relates(pattern),
            Self::Chain(..) => is_high,
            Self::Pair(.., Comparison::Measure(_) | Comparison::Relation(_)) => true,
            Self::Pair(.., Comparison::Inset(_)) => is_high,
            Self::Pair(.., Comparison::Apart(_)) => !is_high,
            _ => self.is_distance() && !is_high,
        }
    }

    /// Whether it may differ between subgoals that differ only in their control values.
    pub fn reads_draw(self) -> bool {
        matches!(
            self,
            Self::Control(_)
                | Self::Own(Role::Moved, _)
                | Self::Pair(Role::Moved, ..)
                | Self::Pair(_, Role::Moved, _)
        )
    }

    /// The objects that it reads.
    pub fn roles(self) -> Vec<Role> {
        match self {
            Self::Skill(_) | Self::Number(_) | Self::Control(_) => Vec::new(),
            Self::Type(role, _) | Self::Own(role, _) => vec![role],
            Self::Fact(pattern) | Self::Confidence(pattern) => pattern.roles.into_iter().flatten().collect(),
            Self::Chain(near, own) => near.roles.into_iter().chain(own.roles).flatten().collect(),
            Self::Missing(role, _) => role.into_iter().collect(),
            Self::Pair(first, second, _) => vec![first, second],
        }
    }

    /// Whether it has a value for each neighbour, and not one for the subgoal.
    pub fn reads_neighbour(self) -> bool {
        match self {
            Self::Skill(_) | Self::Number(_) | Self::Control(_) => false,
            Self::Type(role, _) | Self::Own(role, _) => role == Role::Neighbour,
            Self::Fact(pattern) | Self::Confidence(pattern) => pattern.roles.contains(&Some(Role::Neighbour)),
            Self::Chain(..) => true,
            Self::Missing(role, _) => role == Some(Role::Neighbour),
            Self::Pair(first, second, _) => first == Role::Neighbour || second == Role::Neighbour,
        }
    }
}

/// The first column of the boxes, and their dimensions.
pub(super) fn boxes(columns: &[Column]) -> Option<(usize, usize)> {
    let corners = columns.iter().filter(|column| column.attribute == BOX).count();
    let first = columns.iter().position(|column| column.attribute == BOX)?;
    (corners == 4 || corners == 6).then_some((first, corners / 2))
}

/// The columns that may say where an object is: `x`, `y` and `z`, or any list of two or three numbers. One of three is also
/// taken on the level.
pub(super) fn places(columns: &[Column]) -> Vec<[Option<usize>; 3]> {
    let find =
        |attribute: &str, index| columns.iter().position(|it| it.attribute == attribute && it.index == index);
    let lists = columns.iter().filter(|it| it.index == 1 && find(&it.attribute, 3).is_none());
    let lists = lists.map(|column| [0, 1, 2].map(|index| find(&column.attribute, index)));
    let all = [["x", "y", "z"].map(|name| find(name, 0))].into_iter().chain(lists);
    let mut all: Vec<_> =
        all.filter(|[x, y, _]| x.and(*y).is_some()).flat_map(|[x, y, z]| [[x, y, None], [x, y, z]]).collect();
    all.dedup();
    all
}

/// Every input that is no flag, for skills with up to so many `arguments`.
pub(crate) fn numeric_inputs(columns: &[Column], geometry: &Geometry, arguments: usize) -> Vec<Input> {
    let (mut inputs, mut quantities, mut comparisons) = (Vec::new(), Vec::new(), Vec::new());
    let (corner, dimensions) = boxes(columns).unwrap_or_default();
    for (place, column) in columns.iter().enumerate() {
        if column.is_shared() {
            inputs.push(Input::Number(place));
        } else {
            quantities.push(Quantity::Column(place));
        }
    }
    quantities.extend((0..dimensions).map(Quantity::Size));
    for &quantity in &quantities {
        let is_corner =
            matches!(quantity, Quantity::Column(it) if (corner..corner + 2 * dimensions).contains(&it));
        // On the level, gaps and offsets say all that the corners could.
        if !is_corner || matches!(quantity, Quantity::Column(it) if (it - corner) % dimensions == 2) {
            comparisons.push(Comparison::Difference(quantity));
        }
        if !is_corner {
            comparisons.extend([Comparison::Apart(quantity), Comparison::Sum(quantity)]);
        }
    }
    for axis in (0..dimensions).chain([LENGTHWISE, CROSSWISE].into_iter().filter(|_| dimensions > 0)) {
        let all = [Comparison::Gap, Comparison::Offset, Comparison::Misalignment, Comparison::Inset];
        comparisons.extend(all.map(|kind| kind(axis)));
    }
    comparisons.extend((dimensions > 0).then_some(Comparison::Clearance));
    comparisons.extend(places(columns).into_iter().map(Comparison::Distance));
    let is_new = |measure: &subgoal_graph::Measure| {
        dimensions == 0 || measure.map(|it| it.function.starts_with(BOX).then_some(())).is_none()
    };
    let measures = geometry.measures.iter().zip(0..).filter(|(it, _)| it.0.is_of_a_pair() && is_new(&it.0));
    comparisons.extend(measures.map(|(_, place)| Comparison::Measure(place)));
    comparisons.extend((0..geometry.relations.len()).map(Comparison::Relation));

    inputs.extend((0..geometry.controls.iter().map(Vec::len).max().unwrap_or(0)).map(Input::Control));
    let arguments = (0..arguments.min(MOST_ROLES)).map(Role::Argument);
    let roles: Vec<Role> = [Role::Moved].into_iter().chain(arguments).chain([Role::Neighbour]).collect();
    for (place, &first) in roles.iter().enumerate() {
        inputs.extend(quantities.iter().map(|&quantity| Input::Own(first, quantity)));
        for &second in &roles[place + 1..] {
            inputs.extend(comparisons.iter().map(|&comparison| Input::Pair(first, second, comparison)));
        }
    }
    inputs
}

/// The names that put an input into words.
#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub domain: &'a Signature,
    pub columns: &'a [Column],
    pub geometry: &'a Geometry,
    pub role: &'a dyn Fn(Role) -> String,
}

const AXES: [&str; 5] = ["x", "y", "z", "the first one's length", "the first one's breadth"];

/// `number` with so many digits after its first.
pub(super) fn rounded(number: f32, digits: usize) -> f32 {
    format!("{number:.digits$e}").parse().unwrap_or(number)
}

pub(crate) fn role_in_words(role: Role) -> String {
    match role {
        Role::Argument(place) => format!("argument {}", place + 1),
        Role::Moved => "the moved object".to_owned(),
        Role::Neighbour => "a neighbour".to_owned(),
        Role::Other => "another object".to_owned(),
    }
}

impl Names<'_> {
    fn quantity(&self, quantity: Quantity) -> String {
        match quantity {
            Quantity::Size(axis) => format!("size along {}", AXES[axis]),
            Quantity::Column(place) => {
                let Column { attribute, index, .. } = &self.columns[place];
                let is_list = self.columns.iter().any(|it| it.attribute == *attribute && it.index > 0);
                if is_list { format!("`{attribute}-{index}`") } else { format!("`{attribute}`") }
            }
        }
    }

    fn fact(&self, pattern: Pattern) -> String {
        let roles: Vec<_> = pattern.roles.into_iter().flatten().map(self.role).collect();
        let name = &self.domain.predicates[pattern.predicate].0;
        if roles.is_empty() { format!("`{name}`") } else { format!("`{name}` of {}", roles.join(" and ")) }
    }

    fn comparison(&self, comparison: Comparison, first: &str, second: &str) -> String {
        let between = format!("between {first} and {second}");
        match comparison {
            Comparison::Difference(it) => {
                format!("the {} of {second} less that of {first}", self.quantity(it))
            }
            Comparison::Apart(it) => format!("the difference in {} {between}", self.quantity(it)),
            Comparison::Sum(it) => format!("the {} of {first} plus that of {second}", self.quantity(it)),
            Comparison::Distance([x, ..]) => {
                format!("the distance by `{}` {between}", self.columns[x.unwrap_or(0)].attribute)
            }
            Comparison::Gap(axis) => format!("the gap along {} {between}", AXES[axis]),
            Comparison::Offset(axis) => format!("the offset along {} from {first} to {second}", AXES[axis]),
            Comparison::Misalignment(axis) => format!("the distance along {} {between}", AXES[axis]),
            Comparison::Inset(axis) => {
                format!("the room along {} around {first} within {second}", AXES[axis])
            }
            Comparison::Clearance => format!("the clearance {between}"),
            Comparison::Measure(_) => format!("a margin that the skills test {between}"),
            Comparison::Relation(it) => format!("`{}` {between}", self.geometry.relations[it].attribute),
        }
    }

    /// That `input`, as `skill` reads it, is above `threshold`, or else below it.
    pub fn condition(&self, input: Input, skill: usize, is_above: bool, threshold: f32) -> String {
        let side = if is_above { "above" } else { "below" };
        self.statement(input, skill, is_above, &format!("{side} about {}", rounded(threshold, 1)))
    }

    /// That a flag holds or does not, or that a number is this `amount`.
    pub fn statement(&self, input: Input, skill: usize, is_above: bool, amount: &str) -> String {
        let role = self.role;
        let (holds, not) = if is_above { ("holds", "") } else { ("does not hold", "not ") };
        let number = match input {
            Input::Skill(it) => return format!("the skill is {not}`{}`", self.domain.skills[it].0),
            Input::Type(of, it) => {
                return format!("{} is {not}a `{}`", role(of), self.domain.types[it as usize]);
            }
            Input::Fact(pattern) => return format!("{} {holds}", self.fact(pattern)),
            Input::Chain(near, own) => {
                return format!("{}, with {}, {holds}", self.fact(near), self.fact(own));
            }
            Input::Missing(of, place) => {
                let (attribute, of) =
                    (&self.columns[place].attribute, of.map_or("the scene".to_owned(), role));
                return format!("{of} {} `{attribute}`", if is_above { "lacks" } else { "has" });
            }
            Input::Confidence(pattern) => format!("the probability of {}", self.fact(pattern)),
            Input::Number(place) => format!("`{}`", self.columns[place].attribute),
            Input::Control(place) => {
                format!(
                    "`{}`",
                    self.geometry.controls[skill].get(place).map_or("a control", |it| &it.attribute)
                )
            }
            Input::Own(of, quantity) => format!("the {} of {}", self.quantity(quantity), role(of)),
            Input::Pair(first, second, it) => self.comparison(it, &role(first), &role(second)),
        };
        format!("{number} is {amount}")
    }
}
