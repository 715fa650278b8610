//! A study's report: findings in words, plots and tables.

use std::collections::BTreeMap;

use maud::{Markup, PreEscaped, html};
use subgoal_engine::Width;

use super::spec::Limit;
use super::sweep::Sweep;
use super::tables::{Group, Tables};
use super::variant::Variant;
use crate::{Calibration, Difference, Error, Plot, Point, Results, Scale, figure};

const SUCCESS: (&str, Scale) = ("success (%)", Scale::Linear);
const LATENCY: (&str, Scale) = ("median latency (ms)", Scale::Logarithmic);

/// A bin of predictions with fewer episodes than this is not drawn.
const FEWEST_IN_A_BIN: usize = 5;

/// One task under one limit.
struct Section<'a> {
    task: String,
    limit: Limit,
    /// Each variant with its groups by width. The first is the one that the others are compared with.
    lines: Vec<(&'a Variant, Vec<&'a Group>)>,
    /// Those of the variants that search. The others are baselines, and have none.
    widths: Vec<Width>,
    /// In a world, where variants verify, judge or act under a delay, or plans are checked.
    sweep: Option<Sweep<'a>>,
}

fn sections<'a>(tables: &'a Tables, task: usize) -> Vec<Section<'a>> {
    let spec = tables.spec;
    let section = |limit| {
        let variants = spec.variants.iter().enumerate();
        let mut lines: Vec<_> =
            variants.map(|(index, variant)| (variant, tables.line(task, index, limit))).collect();
        lines.retain(|(_, groups)| !groups.is_empty());
        let searched = lines.iter().filter(|line| line.0.searches()).flat_map(|line| &line.1);
        let mut widths: Vec<Width> = searched.map(|group| group.width).collect();
        widths.sort_by_key(|width| width.most());
        widths.dedup();
        let is_about_acting = spec.tasks[task].faithfulness == Some(true)
            || spec.variants.iter().any(|it| it.sets("verify") || it.sets("delay") || it.judge.is_some());
        let widest = lines.iter().filter_map(|(variant, groups)| Some((*variant, *groups.last()?)));
        let sweep = is_about_acting.then(|| Sweep(widest.collect()));
        Section { task: spec.tasks[task].name(), limit, lines, widths, sweep }
    };
    spec.limits(&spec.tasks[task]).into_iter().map(section).collect()
}

impl Section<'_> {
    fn heading(&self) -> String {
        match self.limit {
            Limit::Budget(_) => format!("At equal expansions: up to {} a search", self.limit),
            Limit::Deadline(_) => format!("At equal time: up to {} a search", self.limit),
        }
    }

    /// What the width does for each variant that has several, and how each baseline does against the best search.
    fn findings(&self) -> Vec<String> {
        let finding = |(variant, groups): &(&Variant, Vec<&Group>)| {
            let [narrow, .., wide] = groups[..] else { return None };
            Some(format!(
                "{}: from K={} to K={}, success goes from {:.1}% to {:.1}%, {}, for {:.1} times the latency.",
                variant.name,
                narrow.width,
                wide.width,
                100.0 * narrow.results.rate().share(),
                100.0 * wide.results.rate().share(),
                wide.lead_over(narrow),
                wide.latency(0.5) / narrow.latency(0.5).max(1e-9),
            ))
        };
        let best = self.cells().filter(|it| it.0.searches()).max_by_key(|it| it.1.results.rate().hits);
        let against_best = |(variant, group): (&Variant, &Group)| {
            let (rival, best) = best.filter(|_| !variant.searches())?;
            let [own, other] = [group, best].map(|it| 100.0 * it.results.rate().share());
            let verdict = if own > other {
                "more than"
            } else if own < other {
                "less than"
            } else {
                "as much as"
            };
            Some(format!(
                "{}, a baseline, wins {own:.1}%, which is {verdict} the best search, {} at K={} with {other:.1}%: {}.",
                variant.name,
                rival.name,
                best.width,
                group.lead_over(best),
            ))
        };
        self.lines.iter().filter_map(finding).chain(self.cells().filter_map(against_best)).collect()
    }

    fn cells(&self) -> impl Iterator<Item = (&Variant, &Group)> {
        self.lines.iter().flat_map(|(variant, groups)| groups.iter().map(move |&group| (*variant, group)))
    }

    /// Whether plots against the width would show nothing that the sweep does not.
    fn only_sweep(&self) -> Option<&Sweep<'_>> {
        self.sweep.as_ref().filter(|_| self.widths.len() <= 1)
    }

    /// A plot against the width, in which a variant that does not search is a level line.
    fn by_width(&self, title: &str, y: (&str, Scale), point: impl Fn(f64, &Group) -> Point) -> Plot {
        let names = self
            .widths
            .iter()
            .map(Width::to_string)
            .chain(self.widths.is_empty().then(|| "none".into()))
            .collect();
        let mut plot = Plot::new(title, ("width K", Scale::Named(names)), y);
        let place =
            |group: &Group| self.widths.iter().position(|&width| width == group.width).unwrap_or(0) as f64;
        for (variant, groups) in &self.lines {
            match variant.searches() {
                true => plot.line(&variant.name, groups.iter().map(|group| point(place(group), group))),
                false => groups.iter().for_each(|group| plot.level(&variant.name, &point(0.0, group))),
            }
        }
        plot
    }

    fn success(&self, title: &str) -> Plot {
        self.by_width(title, SUCCESS, |place, group| Point::rate(place, group.results.rate()))
    }

    fn cost(&self, title: &str) -> Plot {
        let mut plot = Plot::new(title, LATENCY, SUCCESS);
        for (variant, groups) in &self.lines {
            plot.line(
                &variant.name,
                groups.iter().map(|group| Point::rate(1e3 * group.latency(0.5), group.results.rate())),
            );
        }
        plot
    }

    /// Where the scenario says how hard each episode is.
    fn by_difficulty(&self) -> Option<Plot> {
        let (name, _) = self.lines[0].1.last()?.by_difficulty()?;
        let mut plot =
            Plot::new("Success against difficulty, at the widest K", (name, Scale::Linear), SUCCESS);
        for (variant, groups) in &self.lines {
            let (_, shares) = groups.last()?.by_difficulty()?;
            plot.line(
                &variant.name,
                shares.into_iter().map(|(difficulty, rate)| Point::rate(difficulty, rate)),
            );
        }
        Some(plot)
    }

    fn plots(&self) -> Vec<Plot> {
        let latency = self.by_width("Latency against K", LATENCY, |place, group| {
            Point::new(place, 1e3 * group.latency(0.5))
        });
        let (x, y) = (("predicted (%)", Scale::Percent), ("observed (%)", Scale::Percent));
        let mut truth = Plot::new("Predicted against observed, at the widest K", x, y);
        truth.diagonal("predicted = observed");
        for (variant, groups) in &self.lines {
            let bins =
                groups.last().map(|group| Calibration::bins(&group.results.forecasts())).unwrap_or_default();
            let bins = bins.into_iter().filter(|(_, rate)| rate.count >= FEWEST_IN_A_BIN);
            truth.line(&variant.name, bins.map(|(predicted, rate)| Point::rate(100.0 * predicted, rate)));
        }
        let plots = [self.success("Success against K"), latency, self.cost("Success against latency"), truth];
        plots.into_iter().chain(self.by_difficulty()).collect()
    }

    /// A row for each variant that searches and a column for each width, and then the baselines in a table of their own.
    fn table(&self, entry: impl Fn(&Group) -> Markup) -> Markup {
        let (searches, baselines): (Vec<_>, Vec<_>) = self.lines.iter().partition(|line| line.0.searches());
        html! {
            @if !searches.is_empty() {
                div.scroll tabindex="0" { table {
                    tr { th { "variant" } @for width in &self.widths { th { "K=" (width) } } }
                    @for (variant, groups) in searches {
                        tr {
                            td { (variant.name) }
                            @for width in &self.widths {
                                td {
                                    @if let Some(group) = groups.iter().find(|it| it.width == *width) { (entry(group)) }
                                }
                            }
                        }
                    }
                } }
            }
            @if !baselines.is_empty() {
                table.baselines {
                    tr { th { "baseline" } th { "with no width" } }
                    @for (variant, groups) in baselines { tr { td { (variant.name) } td { (entry(groups[0])) } } }
                }
            }
        }
    }

    /// Each other variant less the first. A baseline counts at every width, and two baselines have one difference.
    fn differences(&self) -> Markup {
        let at = |line: usize, width: Width| {
            let (variant, groups) = &self.lines[line];
            groups.iter().find(|group| group.width == width || !variant.searches())
        };
        let mut widths = self.widths.clone();
        widths.retain(|&width| at(0, width).is_some());
        let (first, firsts) = &self.lines[0];
        html! {
            h3 { "Each variant less “" (first.name) "”, in points, on the same episodes" }
            div.scroll tabindex="0" { table.differences {
                tr { th { "variant" } @for width in &widths { th { "K=" (width) } } }
                @for (line, (variant, groups)) in self.lines.iter().enumerate().skip(1) {
                    tr {
                        td { (variant.name) }
                        @if !variant.searches() && !first.searches() {
                            td colspan=(widths.len().max(1)) { (difference(groups[0].lead_over(firsts[0]))) small { "with no width" } }
                        } @else {
                            @for &width in &widths {
                                td {
                                    @if let Some((own, first)) = at(line, width).zip(at(0, width)) { (difference(own.lead_over(first))) }
                                }
                            }
                        }
                    }
                }
            } }
        }
    }

    /// A row for each cause, the commonest first, and a column for each cell.
    fn causes(&self) -> Markup {
        let all = Results::of(self.cells().flat_map(|cell| cell.1.results.episodes.iter().cloned()));
        let counts: Vec<BTreeMap<_, _>> =
            self.cells().map(|it| it.1.results.causes().into_iter().collect()).collect();
        html! {
            @if !all.causes().is_empty() {
                details { summary { "Why episodes were lost" }
                    div.scroll tabindex="0" { table.causes {
                        tr {
                            th { "cause" }
                            @for (variant, group) in self.cells() {
                                th { (variant.name) @if variant.searches() { " K=" (group.width) } }
                            }
                        }
                        @for (cause, _) in all.causes() {
                            tr { td { (cause) } @for own in &counts { td { (own.get(cause).unwrap_or(&0)) } } }
                        }
                    } }
                }
            }
        }
    }

    fn markup(&self) -> Result<Markup, Error> {
        Ok(html! {
            h2 { (self.task) " · " (self.heading()) }
            @if self.only_sweep().is_none() { (self.about_width()?) }
            @if let Some(sweep) = &self.sweep { (sweep.markup()?) }
            (self.causes())
        })
    }

    fn about_width(&self) -> Result<Markup, Error> {
        let success = self.table(|group| {
            let (rate, [low, high]) =
                (group.results.rate(), group.results.rate().interval().map(|end| 100.0 * end));
            html! {
                (format!("{:.1}%", 100.0 * rate.share()))
                small { (rate.hits) " of " (rate.count) }
                small { (format!("{low:.1} to {high:.1}")) }
            }
        });
        let cost = self.table(|group| {
            html! {
                (format!("{:.2} ms", 1e3 * group.latency(0.5)))
                small { (format!("{:.0} expansions", group.expansions())) }
                @if let Some(calibration) = group.results.calibration() { small { (format!("ECE {:.3}", calibration.error)) } }
            }
        });
        Ok(html! {
            ul { @for finding in self.findings() { li { (finding) } } }
            (panels(&self.plots())?)
            @if self.lines.len() > 1 { (self.differences()) }
            details { summary { "Success, with counts and intervals" } (success) }
            details { summary { "Latency, expansions a search, and expected calibration error" } (cost) }
        })
    }
}

/// `plots` side by side, or on a narrow screen one below another.
pub(super) fn panels(plots: &[Plot]) -> Result<Markup, Error> {
    Ok(html! {
        figure.wide { (PreEscaped(figure(plots, 2)?)) }
        figure.narrow { (PreEscaped(figure(plots, 1)?)) }
    })
}

pub(super) fn difference(difference: Difference) -> Markup {
    let [low, high] = difference.interval.map(|end| 100.0 * end);
    let class = match difference.is_noise() {
        true => "faint",
        false if difference.mean > 0.0 => "good",
        false => "bad",
    };
    html! {
        span class=(class) { (format!("{:+.1}", 100.0 * difference.mean)) }
        small { (format!("{low:+.1} to {high:+.1}")) }
        @if difference.is_noise() { small { "within noise" } }
    }
}

fn all_sections<'a>(tables: &'a Tables) -> impl Iterator<Item = Section<'a>> {
    (0..tables.spec.tasks.len()).flat_map(|task| sections(tables, task))
}

pub(super) fn findings(tables: &Tables) -> Vec<String> {
    let named = |section: Section| {
        let findings = section.findings().into_iter().chain(section.sweep.iter().flat_map(Sweep::findings));
        findings.map(|finding| format!("{}; {}; {finding}", section.task, section.limit)).collect::<Vec<_>>()
    };
    all_sections(tables).flat_map(named).collect()
}

/// Success against the width, or else what is swept, on every task, under the first limit. A lone task has success against
/// latency beside it.
pub(super) fn overview(tables: &Tables) -> Vec<Plot> {
    let (tasks, mut plots) = (tables.spec.tasks.len(), Vec::new());
    for section in (0..tasks).filter_map(|task| sections(tables, task).into_iter().next()) {
        if let Some(swept) = section.only_sweep().and_then(|sweep| sweep.all_plots().into_iter().next()) {
            plots.push(swept.titled(&section.task));
            continue;
        }
        plots.push(section.success(&format!("{} ({})", section.task, section.limit)));
        if tasks == 1 {
            plots.push(section.cost("Success against latency"));
        }
    }
    plots
}

/// `caveats` say what its figures cannot show.
pub(super) fn page(tables: &Tables, overview: &[Plot], caveats: &[String]) -> Result<String, Error> {
    let spec = tables.spec;
    let seeds: Vec<String> = spec.seeds.iter().map(u64::to_string).collect();
    let body = html! {
        p {
            "Success, and what it costs. The width K is the subgoals that one expansion keeps. "
            "Each point is " (spec.episodes.get() * seeds.len()) " episodes, and its bar is Wilson's 95% interval. "
            "All variants meet the same scenes and the same luck, so differences are paired; one whose 95% "
            "interval includes 0 is within noise. Latency is the time of an episode's first search, on one "
            "thread. A dashed line is a baseline, which has no width."
        }
        @for caveat in caveats { p.bad { (caveat) } }
        @if spec.tasks.len() > 1 { (panels(overview)?) }
        @for section in all_sections(tables) { (section.markup()?) }
        h2 { "How it was run" }
        p { "Seeds: " (seeds.join(", ")) "." }
        @for machine in tables.machines() { p { (machine) "." } }
        pre tabindex="0" { (spec.text) }
    };
    Ok(crate::pages::framed(spec.title.as_deref().unwrap_or("Study"), &body))
}
