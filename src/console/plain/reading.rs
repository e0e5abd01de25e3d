//! The list and the card, in pages.

use std::ops::Range;

use super::dialogue::{Dialogue, ROWS_A_PAGE, Topic};
use crate::card::clock::in_words;
use crate::card::document::{Document, Role, Text, Tone};
use crate::card::spoken::{self, without_symbols};
use crate::card::team;
use crate::card::text::{count, grouped, name, quoted};
use crate::console::health;
use crate::console::message::ShownBody;
use crate::console::pager::Position;
use crate::console::state::{CardView, State};
use crate::model::proposal::{Proposal, State as Stage};
use crate::queue::View;

pub fn totals(state: &State) -> String {
    let Some(totals) = state.totals.filter(|_| state.outage.is_none()) else {
        return "Queue: it cannot be read.".into();
    };
    let over =
        (totals.over_budget > 0).then(|| format!(", {} over budget", grouped(totals.over_budget)));
    let doubt = health::doubt(state).map(|doubt| format!(" {}", doubt.string));
    format!(
        "Queue: {} pending{}.{}",
        grouped(totals.pending),
        over.unwrap_or_default(),
        doubt.unwrap_or_default()
    )
}

/// A page from the selected row on.
pub fn list(state: &State, first_number: usize) -> Vec<String> {
    let (list, first) = (&state.list, state.list.selected);
    let mut lines = vec![match list.view {
        View::Pending => totals(state),
        View::History => "History: latest first.".into(),
    }];
    if !list.whose_words().is_empty() {
        let words = list.whose_words().trim_start_matches(", ");
        lines.push(format!(
            "View: {words}, {}. Type all for everything.",
            count(list.total(), "proposal")
        ));
    }
    if !list.filter.text().is_empty() {
        let how = if list.page.as_ref().is_some_and(|page| page.loose && page.total > 0) {
            "hold only the letters of"
        } else {
            "match"
        };
        lines.push(format!(
            "Filter: {} {how} {}. Type back to clear it.",
            grouped(list.total()),
            quoted(list.filter.text())
        ));
    }
    let rows = (first..first + ROWS_A_PAGE)
        .map_while(|index| Some((index - first + first_number, &list.row(index)?.proposal)));
    lines.extend(rows.map(|(number, proposal)| {
        let environment =
            proposal.headline.environment.as_deref().map(|place| format!("; {}", name(place)));
        format!(
            "{number}. {}{}{}; {}.",
            proposal.headline.effect,
            environment.unwrap_or_default(),
            if proposal.headline.dangerous { "; danger" } else { "" },
            brief_standing(state, proposal)
        )
    }));
    match list.total().saturating_sub(first + ROWS_A_PAGE) {
        _ if list.total() == 0 => {}
        0 => lines.push("Type open and a number.".into()),
        more => lines.push(format!("Type open and a number, or next for {} more.", grouped(more))),
    }
    lines
}

fn brief_standing(state: &State, proposal: &Proposal) -> String {
    let standing = match proposal.state {
        Stage::Pending if proposal.budget_ends_at() <= state.clock.now => {
            format!("over budget, waiting {}", in_words(state.clock.now - proposal.created_at))
        }
        Stage::Pending => format!("waiting {}", in_words(state.clock.now - proposal.created_at)),
        other => format!(
            "{other}{}",
            proposal
                .decision
                .as_ref()
                .map(|decision| format!(", decided by {}", decision.by))
                .unwrap_or_default()
        ),
    };
    let parts = [
        Some(standing),
        proposal
            .claim
            .as_ref()
            .filter(|_| {
                state.rival(proposal).is_some() || (state.settings.has_team && state.open.is_none())
            })
            .map(|_| format!("held by {}", state.rival(proposal).unwrap_or("you"))),
        team::progress(proposal),
    ];
    parts.into_iter().flatten().chain(state.origins(proposal)).collect::<Vec<_>>().join(", ")
}

/// With the budget and the deadline.
pub fn standing(state: &State, proposal: &Proposal) -> String {
    let (standing, budget) = (brief_standing(state, proposal), in_words(proposal.terms.budget));
    let read_only = state.rival(proposal).map_or("", |_| " It is read-only until you take over.");
    match proposal.expires_at {
        _ if proposal.state != Stage::Pending => format!("State: {standing}."),
        Some(at) => format!(
            "State: {standing}; budget {budget}; {} left.{read_only}",
            in_words(at - state.clock.now)
        ),
        None => format!("State: {standing}; budget {budget}; it does not expire here.{read_only}"),
    }
}

pub fn read_back(card: &CardView) -> [String; 3] {
    let Text { string: mut place, marks } = card.place();
    if let Some(environment) = marks.iter().find(|mark| mark.tone == Tone::Warning) {
        place.replace_range(environment.bytes.end..environment.bytes.end + 1, ",");
    }
    [
        format!("Effect: {}", card.effect),
        format!("Where: {}", without_symbols(&place)),
        format!("Digest: {}, revision {}", card.digest().short(), card.detail.proposal.revision()),
    ]
}

impl Dialogue {
    /// Adds a stretch of the card to `lines`, and gives what now counts as read.
    pub(super) fn read(
        &mut self,
        topic: &Topic,
        state: &State,
        card: &CardView,
        page: usize,
        lines: &mut Vec<String>,
    ) -> Option<ShownBody> {
        let (pager, document) = (card.pager(), &*card.pager().document);
        let length = document.lines().len();
        let find = |from: usize, roles: &[Role]| {
            (from..length).find(|at| roles.iter().any(|role| document.lines()[*at].starts(*role)))
        };
        self.follows_matches = *topic == Topic::Match && pager.current_match().is_some();
        let (start, limit) = match topic {
            Topic::Card if card.face.is_none() => {
                lines.extend(read_back(card));
                lines.push(format!(
                    "Id: {}, of type {}",
                    card.proposal.id, card.proposal.action_type
                ));
                lines.push(standing(state, &card.proposal));
                (0, find(0, &[Role::Heading]))
            }
            Topic::Card => (0, None),
            Topic::Diff => {
                let start = find(0, &[Role::Heading, Role::Hunk]);
                lines.push(match (document.has_diff(), start) {
                    (true, _) => format!("Diff: {}.", spoken::totals(document)),
                    (false, Some(_)) => {
                        "Diff: no lines change. These are the card's details.".into()
                    }
                    (false, None) => "No diff on this card.".into(),
                });
                (start?, None)
            }
            Topic::More => (self.next_line.min(length), None),
            Topic::Part(role)
                if document
                    .lines()
                    .get(pager.top_line())
                    .is_some_and(|line| line.role == *role)
                    && lines.is_empty() =>
            {
                lines.extend(location(document, pager.top_line()).filter(|_| *role == Role::Hunk));
                (pager.top_line(), find(pager.top_line() + 1, &[*role, Role::Heading]))
            }
            Topic::Match => {
                let Some((search, at)) = pager.search.as_ref().zip(pager.current_match()) else {
                    lines.push("No match.".into());
                    return None;
                };
                let line = document.line_at(at);
                lines.push(format!(
                    "Match {} of {}.",
                    grouped(search.current + 1),
                    grouped(search.matches.len())
                ));
                lines.extend(location(document, line));
                (line, Some(line + 1))
            }
            _ => return None,
        };
        let read = start..page_end(document, start..limit.unwrap_or(length), page);
        lines.extend(
            read.clone().filter_map(|at| spoken::line(document, at, state.layout.show_spaces)),
        );
        self.next_line = read.end;
        let left =
            document.lines()[read.end..].iter().filter(|line| line.role != Role::Blank).count();
        lines.push(match (topic, left) {
            (Topic::Match, _) => {
                "Type next for the next match, or more to read on from here.".into()
            }
            (_, 0) => format!("End. {}", choices(state)),
            (Topic::Card, _) if document.has_diff() => {
                format!("More: {}. Type next to read on, or diff.", count(left, "line"))
            }
            _ => format!("More: {}. Type next to read on.", count(left, "line")),
        });
        // Moving on by file or hunk starts from what was asked for, or else from what was last heard.
        let top = if matches!(topic, Topic::Part(_)) { start } else { read.end.saturating_sub(1) };
        let shows = read.map(|at| (at, 0..document.text(at).len())).collect();
        Some(ShownBody {
            layout: state.layout,
            height: page,
            top: Position { line: top, row: 0 },
            shows,
        })
    }
}

/// Where a page ends: after so many lines, with a long line counting as several.
fn page_end(document: &Document, lines: Range<usize>, page: usize) -> usize {
    let mut used = 0;
    let is_past = |at: &usize| {
        let is_full = used >= page && document.lines()[*at].role != Role::Blank;
        used +=
            usize::from(document.lines()[*at].role != Role::Blank) + document.text(*at).len() / 160;
        is_full
    };
    lines.clone().find(is_past).unwrap_or(lines.end)
}

/// The file or part that a line is in.
fn location(document: &Document, line: usize) -> Option<String> {
    let is_in_part = !matches!(document.lines()[line].role, Role::Field | Role::Code | Role::Prose);
    let heading = (0..=line)
        .rfind(|at| document.lines()[*at].role == Role::Heading)
        .filter(|at| is_in_part && *at < line);
    spoken::line(document, heading?, false)
}

fn choices(state: &State) -> String {
    let offered =
        state.controls().into_iter().map(|(intent, _)| intent).filter(|intent| intent.is_weighty());
    let words: Vec<_> = offered.map(|intent| intent.words()).collect();
    if words.is_empty() {
        "Type back or help.".into()
    } else {
        format!("Type {}, back or help.", words.join(", "))
    }
}
