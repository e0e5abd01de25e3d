//! The bell, the window title and desktop notices, as bytes for the terminal.

use crate::console::message::News;
use crate::console::state::{Channel, State};

/// Each sequence ends with ST and not BEL, so that a notice rings once.
pub fn announcement(news: News, channels: &[Channel], in_tmux: bool) -> String {
    let passed_on = |sequence: String| match in_tmux {
        true => format!("\x1bPtmux;{}\x1b\\", sequence.replace('\x1b', "\x1b\x1b")),
        false => sequence,
    };
    let bytes = channels.iter().map(|channel| match channel {
        Channel::Bell => "\x07".to_owned(),
        Channel::Title => String::new(),
        Channel::Desktop => passed_on(format!("\x1b]9;yeanay: {news}\x1b\\")),
        Channel::Desktop777 => passed_on(format!("\x1b]777;notify;yeanay;{news}\x1b\\")),
    });
    bytes.collect()
}

pub fn title(state: &State) -> Option<String> {
    let totals = state.totals.filter(|_| state.settings.notices.contains(&Channel::Title))?;
    let is_down =
        state.outage.is_some() || state.backends.iter().any(|health| health.outage.is_some());
    let over = (totals.over_budget > 0).then(|| format!(", {} over budget", totals.over_budget));
    Some(format!(
        "yeanay: {} pending{}{}",
        totals.pending,
        over.unwrap_or_default(),
        if is_down { ", source DOWN" } else { "" }
    ))
}
