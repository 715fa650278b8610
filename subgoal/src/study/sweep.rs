//! The part of a report about variants that sweep the draws or the delay.

use maud::{Markup, html};

use super::report::{difference, panels};
use super::tables::Group;
use super::variant::{Axis, Variant};
use crate::{Error, Plot, Point, Rate, Scale};

/// Each variant with its group at its widest K. The first is the one that the others are compared with.
pub(super) struct Sweep<'a>(pub Vec<(&'a Variant, &'a Group)>);

impl Sweep<'_> {
    fn plots(&self, axis: Axis) -> Vec<Plot> {
        let members = || {
            self.0.iter().filter_map(|(variant, group)| {
                Some((variant.swept.as_ref().filter(|it| it.axis == axis)?, *group))
            })
        };
        let mut stops: Vec<usize> = members().map(|(swept, _)| swept.at).collect();
        stops.sort_unstable();
        stops.dedup();
        let mut families: Vec<&str> = members().map(|(swept, _)| &*swept.family).collect();
        families.dedup();
        let plot = |title: &str, y: (&str, Scale), point: &dyn Fn(f64, &Group) -> Point| {
            let x = (axis.title(), Scale::Named(stops.iter().map(usize::to_string).collect()));
            let mut plot = Plot::new(format!("{title} against {axis}"), x, y);
            for family in &families {
                let own = members().filter(|(swept, _)| swept.family == *family);
                plot.line(
                    family,
                    own.map(|(swept, group)| point(stops.partition_point(|&at| at < swept.at) as f64, group)),
                );
            }
            for (variant, group) in self.0.iter().filter(|it| it.0.swept.is_none()) {
                plot.level(&variant.name, &point(0.0, group));
            }
            plot
        };
        match families.is_empty() {
            true => Vec::new(),
            false => vec![
                plot("Success", ("success (%)", Scale::Linear), &|x, group| {
                    Point::rate(x, group.results.rate())
                }),
                plot("Cost", ("µs a control step", Scale::Logarithmic), &|x, group| {
                    Point::new(x, 1e6 * group.step_seconds())
                }),
            ],
        }
    }

    /// Success and cost against each axis that a variant sweeps.
    pub fn all_plots(&self) -> Vec<Plot> {
        [Axis::Draws, Axis::Delay].into_iter().flat_map(|axis| self.plots(axis)).collect()
    }

    pub fn findings(&self) -> Vec<String> {
        let (first, reference) = self.0[0];
        let finding = |&(variant, group): &(&Variant, &Group)| {
            let lead = match variant.name == first.name {
                true => String::new(),
                false => format!(", {} on “{}”", group.lead_over(reference), first.name),
            };
            let gap =
                group.faithfulness_gap().map(|gap| format!("; faithfulness gap {gap}")).unwrap_or_default();
            format!(
                "{}: {}{lead}; {:.0} µs a control step{gap}.",
                variant.name,
                group.results.rate(),
                1e6 * group.step_seconds()
            )
        };
        self.0.iter().map(finding).collect()
    }

    pub fn markup(&self) -> Result<Markup, Error> {
        let ((first, reference), plots) = (self.0[0], self.all_plots());
        let rate = |rate: Rate| {
            let [low, high] = rate.interval().map(|end| 100.0 * end);
            html! { (format!("{:.1}%", 100.0 * rate.share())) small { (rate.hits) " of " (rate.count) } small { (format!("{low:.1} to {high:.1}")) } }
        };
        Ok(html! {
            @if !plots.is_empty() { (panels(&plots)?) }
            p {
                "The cost is the time of the search, the policy, the monitor and the verifier, rollouts included. The "
                "faithfulness gap is the share of the episodes with a right plan that are lost all the same."
            }
            div.scroll tabindex="0" { table {
                tr { th { "variant" } th { "success" } th { "less “" (first.name) "”" } th { "faithfulness gap" } th { "µs a control step" } th { "first draws overruled, an episode" } }
                @for (variant, group) in &self.0 {
                    tr {
                        td { (variant.name) }
                        td { (rate(group.results.rate())) }
                        td { @if variant.name != first.name { (difference(group.lead_over(reference))) } }
                        td { @if let Some(gap) = group.faithfulness_gap().filter(|gap| gap.count > 0) { (rate(gap)) } }
                        td { (format!("{:.0}", 1e6 * group.step_seconds())) }
                        td { (format!("{:.2}", group.overruled())) }
                    }
                }
            } }
        })
    }
}
