//! The values of the inputs, for the subgoals of one state.

use subgoal_graph::{Atom, State, SubgoalId, Task};

use super::input::{
    CROSSWISE, Comparison, Input, LENGTHWISE, MOST_ROLES, Pattern, Quantity, Role, boxes, places,
};
use crate::network::{Column, Geometry, OnRows, Table, evaluate, on_rows};

/// The most neighbours that a subgoal's risk is summed over.
const NEIGHBOURS: usize = 16;

/// What is the same in every state: where the inputs find their numbers.
#[derive(Clone, Debug)]
pub(crate) struct Reader {
    /// The first column of the boxes, and their dimensions.
    boxes: Option<(usize, usize)>,
    /// What tells which objects are the nearest.
    nearness: Option<Comparison>,
    measures: Vec<Option<OnRows>>,
    /// The first column of each attribute that is an object's own, and of each that all share.
    own: Vec<usize>,
    shared: Vec<usize>,
}

impl Reader {
    pub fn new(columns: &[Column], geometry: &Geometry) -> Self {
        let clearance = geometry.measures.iter().position(|it| it.0.is_clearance()).map(Comparison::Measure);
        let distance = places(columns).first().map(|&place| Comparison::Distance(place));
        let firsts = (0..columns.len()).filter(|&place| columns[place].index == 0);
        let (shared, own) = firsts.partition(|&place| columns[place].is_shared());
        Self {
            boxes: boxes(columns),
            nearness: boxes(columns).map(|_| Comparison::Clearance).or(clearance).or(distance),
            measures: geometry.measures.iter().map(|it| on_rows(&it.0, columns)).collect(),
            own,
            shared,
        }
    }

    /// The low and the high end of a box along `axis`.
    #[inline]
    fn ends(&self, row: &[f64], axis: usize) -> Option<[f64; 2]> {
        let (corner, dimensions) = self.boxes.filter(|it| axis < it.1)?;
        Some([*row.get(corner + axis)?, *row.get(corner + dimensions + axis)?])
    }

    /// Whether a box is longer along x or along y. A square one has none.
    #[inline]
    fn long_axis(&self, row: &[f64]) -> Option<usize> {
        let [x, y] = [self.quantity(Quantity::Size(0), row)?, self.quantity(Quantity::Size(1), row)?];
        ((x - y).abs() > 0.01 * x.max(y)).then_some(usize::from(y > x))
    }

    #[inline]
    fn quantity(&self, quantity: Quantity, row: &[f64]) -> Option<f64> {
        match quantity {
            Quantity::Column(place) => row.get(place).copied(),
            Quantity::Size(axis) => self.ends(row, axis).map(|[low, high]| high - low),
        }
    }

    #[inline]
    fn compare(&self, comparison: Comparison, table: &Table, [first, second]: [Object; 2]) -> Option<f64> {
        let both = |it| Some([self.quantity(it, first.row)?, self.quantity(it, second.row)?]);
        let ends = |axis| {
            let axis = if axis < LENGTHWISE {
                axis
            } else {
                self.long_axis(first.row)? ^ usize::from(axis == CROSSWISE)
            };
            Some([self.ends(first.row, axis)?, self.ends(second.row, axis)?])
        };
        let gap = |axis| ends(axis).map(|[a, b]| (b[0] - a[1]).max(a[0] - b[1]));
        let offset = |axis| ends(axis).map(|[a, b]| (b[0] + b[1] - a[0] - a[1]) / 2.0);
        match comparison {
            Comparison::Difference(it) => both(it).map(|[a, b]| b - a),
            Comparison::Apart(it) => both(it).map(|[a, b]| (b - a).abs()),
            Comparison::Sum(it) => both(it).map(|[a, b]| a + b),
            Comparison::Distance(axes) => {
                let squares = axes
                    .into_iter()
                    .flatten()
                    .map(|it| both(Quantity::Column(it)).map(|[a, b]| (b - a).powi(2)));
                squares.sum::<Option<f64>>().map(f64::sqrt)
            }
            Comparison::Gap(axis) => gap(axis),
            Comparison::Offset(axis) => offset(axis),
            Comparison::Misalignment(axis) => offset(axis).map(f64::abs),
            Comparison::Inset(axis) => ends(axis).map(|[a, b]| (a[0] - b[0]).min(b[1] - a[1])),
            Comparison::Clearance => Some(gap(0)?.max(gap(1)?)),
            Comparison::Measure(place) => {
                Some(evaluate(self.measures.get(place)?.as_ref()?, [first.row, second.row]))
            }
            Comparison::Relation(place) => table.relation(place, [first.number, second.number]),
        }
    }
}

#[derive(Clone, Copy)]
struct Object<'a> {
    number: u32,
    row: &'a [f64],
}

/// One state.
pub(crate) struct Situation<'a> {
    reader: &'a Reader,
    task: &'a Task,
    state: &'a State,
    table: &'a Table,
    /// The facts about each object, and those about none, with their probabilities.
    about: Vec<Vec<(Atom<'a>, f32)>>,
    general: Vec<(Atom<'a>, f32)>,
    /// How many objects each predicate of one object is expected to hold of.
    counts: Vec<f64>,
    /// The objects that have numbers of their own.
    measured: Vec<u32>,
}

impl<'a> Situation<'a> {
    /// `table` has the numbers of `state`.
    pub fn new(reader: &'a Reader, task: &'a Task, state: &'a State, table: &'a Table) -> Self {
        let (mut about, mut general, mut counts) =
            (vec![Vec::new(); task.object_count()], Vec::new(), Vec::new());
        let facts = task.fixed_atoms().map(|fact| (fact, 1.0)).chain(task.believed_atoms(state));
        for (fact, chance) in
            facts.filter(|it| it.0.arguments.len() <= MOST_ROLES).map(|it| (it.0, it.1 as f32))
        {
            fact.arguments.iter().for_each(|&object| about[object as usize].push((fact, chance)));
            if fact.arguments.is_empty() {
                general.push((fact, chance));
            } else if fact.arguments.len() == 1 {
                counts.resize(counts.len().max(fact.symbol + 1), 0.0);
                counts[fact.symbol] += f64::from(chance);
            }
        }
        let has_numbers = |&object: &u32| reader.own.iter().any(|&place| !table.row(object)[place].is_nan());
        let measured = (0..task.object_count() as u32).filter(has_numbers).collect();
        Self { reader, task, state, table, about, general, counts, measured }
    }

    pub fn of(&self, subgoal: SubgoalId) -> View<'_> {
        let call = self.task.subgoal_atom(subgoal);
        let changes =
            if self.task.has_numbers() { self.task.changed_numbers(self.state, subgoal) } else { Vec::new() };
        let moved =
            Table::moved(call, &changes).map(|object| (object, self.table.row_after(object, &changes)));
        View { situation: self, call, control: self.task.control(subgoal), moved }
    }

    fn object(&self, number: u32) -> Object<'_> {
        Object { number, row: self.table.row(number) }
    }

    /// The flags for the attributes that `object` lacks in this `role`. With no role they are for the shared ones.
    fn missing(&self, role: Option<Role>, object: u32) -> impl Iterator<Item = Input> {
        let (places, row) =
            (if role.is_some() { &self.reader.own } else { &self.reader.shared }, self.table.row(object));
        places.iter().filter(|&&place| row[place].is_nan()).map(move |&place| Input::Missing(role, place))
    }

    fn related(&self, object: u32) -> impl Iterator<Item = u32> {
        self.about[object as usize].iter().flat_map(|fact| fact.0.arguments).copied()
    }
}

/// A state as one subgoal sees it.
pub(crate) struct View<'a> {
    situation: &'a Situation<'a>,
    call: Atom<'a>,
    control: &'a [f64],
    moved: Option<(u32, Vec<f64>)>,
}

impl View<'_> {
    pub fn skill(&self) -> usize {
        self.call.symbol
    }

    /// Whether `other` has the same skill and arguments.
    pub fn has_call_of(&self, other: &Self) -> bool {
        self.call == other.call
    }

    /// The other objects that have numbers, or are within two facts of an argument. Of too many, it keeps those that share a
    /// fact with an argument, and then the nearest.
    pub fn neighbours(&self) -> Vec<u32> {
        let (Situation { reader, table, measured, .. }, arguments) = (self.situation, self.call.arguments);
        let mut steps = vec![u8::MAX; self.situation.about.len()];
        arguments.iter().for_each(|&argument| steps[argument as usize] = 0);
        let mut found = arguments.to_vec();
        let mut reach = |found: &mut Vec<u32>, object: u32, step: u8| {
            if steps[object as usize] > step {
                steps[object as usize] = step;
                found.push(object);
            }
        };
        for step in 1..=2 {
            for place in 0..found.len() {
                self.situation.related(found[place]).for_each(|object| reach(&mut found, object, step));
            }
        }
        measured.iter().for_each(|&object| reach(&mut found, object, 3));
        found.drain(..arguments.len());
        if found.len() > NEIGHBOURS {
            let anchors =
                [Role::Moved, Role::Argument(0), Role::Argument(1)].map(|role| self.object(role, None));
            found.sort_by_cached_key(|&other| {
                let to =
                    |anchor| reader.compare(reader.nearness?, table, [anchor, self.situation.object(other)]);
                let distance = anchors.into_iter().flatten().filter_map(to).fold(f64::INFINITY, f64::min);
                let step = steps[other as usize];
                (step > 1, subgoal_engine::ordered_bits(distance as f32), step)
            });
            found.truncate(NEIGHBOURS);
        }
        found
    }

    fn pattern(&self, fact: &Atom, neighbour: Option<u32>) -> Pattern {
        let role = |&object: &u32| match self.call.arguments.iter().position(|&it| it == object) {
            Some(place) => Role::Argument(place),
            None if Some(object) == neighbour => Role::Neighbour,
            None => Role::Other,
        };
        Pattern {
            predicate: fact.symbol,
            roles: std::array::from_fn(|place| fact.arguments.get(place).map(role)),
        }
    }

    pub fn is_unsure(&self) -> bool {
        self.situation.state.is_unsure()
    }

    /// Tells `raise` of each flag that may hold for the subgoal, and how likely that is, perhaps more than once.
    pub fn flags(&self, mut raise: impl FnMut(Input, f32)) {
        let (Situation { task, about, general, counts, .. }, arguments) =
            (self.situation, self.call.arguments);
        raise(Input::Skill(self.skill()), 1.0);
        self.situation.missing(None, 0).for_each(|flag| raise(flag, 1.0));
        let mut of_others = counts.clone();
        for (place, &argument) in
            arguments.iter().enumerate().filter(|(at, it)| !arguments[..*at].contains(it))
        {
            let types =
                task.types(argument as usize).iter().map(|&kind| Input::Type(Role::Argument(place), kind));
            types
                .chain(self.situation.missing(Some(Role::Argument(place)), argument))
                .for_each(|it| raise(it, 1.0));
            for (fact, chance) in &about[argument as usize] {
                raise(Input::Fact(self.pattern(fact, None)), *chance);
                if fact.arguments.len() == 1 {
                    of_others[fact.symbol] -= f64::from(*chance);
                }
            }
        }
        general.iter().for_each(|(fact, chance)| raise(Input::Fact(self.pattern(fact, None)), *chance));
        for (predicate, count) in of_others.into_iter().enumerate().filter(|it| it.1 > 1e-9) {
            let roles = [Some(Role::Other), None, None, None];
            raise(Input::Fact(Pattern { predicate, roles }), count.min(1.0) as f32);
        }
    }

    /// The same for one of its neighbours.
    pub fn flags_of(&self, neighbour: u32, mut raise: impl FnMut(Input, f32)) {
        let (Situation { task, about, .. }, arguments) = (self.situation, self.call.arguments);
        let types = task.types(neighbour as usize).iter().map(|&kind| Input::Type(Role::Neighbour, kind));
        types.chain(self.situation.missing(Some(Role::Neighbour), neighbour)).for_each(|it| raise(it, 1.0));
        for (fact, chance) in &about[neighbour as usize] {
            let near = self.pattern(fact, Some(neighbour));
            raise(Input::Fact(near), *chance);
            for link in fact.arguments.iter().filter(|it| **it != neighbour && !arguments.contains(it)) {
                let own = arguments.iter().flat_map(|&argument| &about[argument as usize]);
                for (own, also) in own.filter(|own| own.0.arguments.contains(link)) {
                    raise(Input::Chain(near, self.pattern(own, None)), chance * also);
                }
            }
        }
    }

    pub fn object_in(&self, role: Role, neighbour: Option<u32>) -> Option<u32> {
        self.object(role, neighbour).map(|object| object.number)
    }

    #[inline]
    fn object(&self, role: Role, neighbour: Option<u32>) -> Option<Object<'_>> {
        match role {
            Role::Argument(place) => Some(self.situation.object(*self.call.arguments.get(place)?)),
            Role::Moved => self.moved.as_ref().map(|(number, row)| Object { number: *number, row }),
            Role::Neighbour => Some(self.situation.object(neighbour?)),
            Role::Other => None,
        }
    }

    /// The value of an input that is no flag. It is NaN where a number or an object is missing.
    #[inline]
    pub fn number(&self, input: &Input, neighbour: Option<u32>) -> f32 {
        let Situation { reader, table, .. } = self.situation;
        let object = |role| self.object(role, neighbour);
        let value = || match *input {
            Input::Number(place) => table.row(0).get(place).copied(),
            Input::Control(place) => self.control.get(place).copied(),
            Input::Own(role, quantity) => reader.quantity(quantity, object(role)?.row),
            Input::Pair(first, second, it) => reader.compare(it, table, [object(first)?, object(second)?]),
            _ => None,
        };
        value().map_or(f32::NAN, |value| value as f32)
    }
}
