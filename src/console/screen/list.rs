//! The queue or history pane.

use ratatui::layout::Rect;

use super::canvas::{Canvas, inset, one_row, row_of};
use crate::card::clock::brief;
use crate::card::document::{Text, Tone};
use crate::card::layout::flow;
use crate::card::team;
use crate::card::text::{grouped, name, quoted};
use crate::console::intent::Intent;
use crate::console::state::State;
use crate::model::proposal::{Proposal, State as Stage};
use crate::queue::View;

/// Returns the first row shown, and how many fit.
pub fn draw(canvas: &mut Canvas, area: Rect, state: &State) -> (usize, usize) {
    let list = &state.list;
    let mut title =
        Text::new(Tone::Strong, if list.view == View::Pending { "Queue" } else { "History" })
            .with(Tone::Warning, list.whose_words());
    if !list.filter.text().is_empty() {
        let filter = quoted(list.filter.text());
        title = match list.page.as_ref().is_some_and(|page| page.loose && page.total > 0) {
            true => title.with(Tone::Warning, format!(": no {filter}; loose matches")),
            false => title.plain(format!(" matching {filter}")),
        };
    }
    let pane = canvas.pane(area, &title, state.open.is_none());
    // Without a border, a title is worth a row only when it says more than "Queue".
    let titled = usize::from(!canvas.framed && title.string != "Queue");
    if titled == 1 {
        canvas.text(row_of(pane, 0), &title);
    }
    let inner = Rect {
        x: pane.x - 1,
        y: pane.y + titled as u16,
        width: pane.width + 1,
        height: pane.height - titled as u16,
    };
    canvas.focus(row_of(inner, 0));
    let height = usize::from(inner.height / 2).max(1);
    let top = list
        .top
        .min(list.total().saturating_sub(height))
        .clamp((list.selected + 1).saturating_sub(height), list.selected);
    for (slot, index) in (top..top + height).enumerate() {
        let Some(proposal) = list.row(index).map(|row| &row.proposal) else { continue };
        let effect = match index == list.selected {
            true => Text::new(Tone::Key, "> ").with(Tone::Selected, &proposal.headline.effect),
            false => Text::from("  ").plain(&proposal.headline.effect),
        };
        let agent = proposal
            .token
            .as_deref()
            .or(proposal.origin.agent.as_deref())
            .filter(|_| proposal.ticket.is_none());
        let whose: String = [proposal.headline.environment.as_deref(), agent]
            .into_iter()
            .flatten()
            .map(|part| format!(" · {}", name(part)))
            .collect();
        let danger = if proposal.headline.dangerous { "  ! " } else { "    " };
        let about = Text::new(Tone::Danger, danger).then(standing(state, proposal)).quiet(whose);
        for (line, text) in [effect, about].iter().enumerate() {
            let mut row = one_row(text, inner.width);
            if index == list.selected {
                row.band(Tone::SelectedRow, usize::from(inner.width) + 1);
                canvas.focus(row_of(inner, slot * 2));
            }
            canvas.row(row_of(Rect { width: inner.width + 1, ..inner }, slot * 2 + line), &row);
        }
    }
    if list.total() > height && canvas.framed {
        let position = Text::new(
            Tone::Quiet,
            format!("{} of {}", grouped(list.selected + 1), grouped(list.total())),
        );
        canvas.label(row_of(inset(area), usize::from(area.height) - 1), &position, true);
    }
    if list.page.is_some() && list.total() == 0 && state.outage.is_none() {
        let rows: Vec<_> = nothing_here(state)
            .iter()
            .flat_map(|text| flow(text, inset(inner).width.into(), 3))
            .collect();
        canvas.rows(inset(inner), &rows);
    }
    (top, height)
}

/// Age against budget, time to expiry and claim holder; or how it ended.
pub fn standing(state: &State, proposal: &Proposal) -> Text {
    let clock = &state.clock;
    let origin: String = state.origins(proposal).map(|origin| format!(" · {origin}")).collect();
    if proposal.state != Stage::Pending {
        let tone = match proposal.state {
            Stage::Committed | Stage::Approved | Stage::Executing => Tone::Good,
            Stage::Failed | Stage::Unknown | Stage::Stale => Tone::Danger,
            _ => Tone::Warning,
        };
        let by = proposal
            .decision
            .as_ref()
            .map(|decision| format!(" · {}", decision.by))
            .unwrap_or_default();
        return Text::new(tone, proposal.state.name()).plain(origin).quiet(format!(
            "{by} · {}",
            clock.time(proposal.decided_at.unwrap_or(proposal.created_at))
        ));
    }
    let age = match state.settings.still {
        true => format!("due {}", clock.time(proposal.budget_ends_at())),
        false => format!("{} of {}", clock.age(proposal.created_at), brief(proposal.terms.budget)),
    };
    let text = if proposal.budget_ends_at() <= clock.now {
        Text::new(Tone::Danger, format!("OVER {age}"))
    } else {
        Text::new(Tone::Quiet, age)
    };
    let text = team::progress(proposal)
        .map_or(text.clone(), |_| text.quiet(" · ").with(Tone::Warning, "1 of 2"));
    let text = match (&proposal.claim, state.rival(proposal)) {
        (_, Some(rival)) => text.quiet(" · ").with(Tone::Warning, format!("held by {rival}")),
        (Some(_), None) => text.quiet(" · you"),
        (None, None) => text,
    };
    let left = proposal.expires_at.map(|at| match state.settings.still {
        true => format!(" · ends {}", clock.time(at)),
        false => format!(" · {} left", brief(at - clock.now)),
    });
    text.quiet(left.unwrap_or_default()).quiet(origin)
}

fn nothing_here(state: &State) -> Vec<Text> {
    let (list, keys) = (&state.list, &state.settings.keymap);
    if let Some(doubt) = crate::console::health::doubt(state).filter(|_| list.view == View::Pending)
    {
        return vec![doubt];
    }
    if !list.filter.text().is_empty() {
        return vec![
            format!("Nothing matches. {} clears the filter.", keys.hint(Intent::Back)).into(),
        ];
    }
    if !list.whose_words().is_empty() {
        return vec![
            format!("Nothing in this view. {} shows the others.", keys.hint(Intent::Whose)).into(),
        ];
    }
    if list.view == View::History {
        return vec!["Nothing has been decided yet.".into()];
    }
    if state.settings.queue != crate::console::LOCAL || !state.backends.is_empty() {
        return vec!["Nothing is waiting.".into()];
    }
    let example = |command: &str, purpose: &str| {
        [Text::from(purpose), Text::new(Tone::Key, format!("  {command}"))]
    };
    let ways = [
        example("yeanay run -- touch hello.txt", "To send a command here, in another terminal:"),
        example("yeanay propose proposal.json", "To send any other action:"),
        example("yeanay demo", "To try sample agents on a throwaway queue:"),
    ];
    [Text::new(Tone::Strong, "Nothing is waiting."), Text::default()]
        .into_iter()
        .chain(ways.into_iter().flatten())
        .collect()
}
