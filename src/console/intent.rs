//! Everything that a reviewer can ask for. Keys, controls and the help list all come down to these.

use crate::model::keywords;

keywords! {
    Intent {
        Approve = "approve",
        Reject = "reject",
        Edit = "edit",
        TakeOver = "take_over",
        HandOver = "hand_over",
        BreakGlass = "break_glass",
        Retrospective = "retrospective",
        Select = "select",
        Back = "back",
        Search = "search",
        NextMatch = "next_match",
        PreviousMatch = "previous_match",
        History = "history",
        Whose = "whose",
        Backends = "backends",
        Latency = "latency",
        Runs = "runs",
        LockVault = "lock_vault",
        Files = "files",
        NextFile = "next_file",
        PreviousFile = "previous_file",
        NextHunk = "next_hunk",
        PreviousHunk = "previous_hunk",
        SideBySide = "side_by_side",
        Wrap = "wrap",
        Whitespace = "whitespace",
        Raw = "raw",
        Changes = "changes",
        Timeline = "timeline",
        Recover = "recover",
        ExportTargets = "export_targets",
        Up = "up",
        Down = "down",
        Left = "left",
        Right = "right",
        PageUp = "page_up",
        PageDown = "page_down",
        First = "first",
        Last = "last",
        NextControl = "next_control",
        PreviousControl = "previous_control",
        Drop = "drop",
        Newline = "newline",
        Editor = "editor",
        Help = "help",
        Redraw = "redraw",
        Suspend = "suspend",
        Quit = "quit",
    }
}

impl Intent {
    /// As it is typed in line mode.
    pub fn words(self) -> String {
        self.name().replace('_', " ")
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Approve => "Approve, after a read-back",
            Self::Reject => "Reject, with a reason",
            Self::Edit => "Edit the params",
            Self::TakeOver => "Take over another reviewer's claim",
            Self::HandOver => "Hand the card to a colleague",
            Self::BreakGlass => "Use emergency access, if policy names you",
            Self::Retrospective => "Close the retrospective of emergency access",
            Self::Runs => "Live runs, open retrospectives and the vault",
            Self::LockVault => "Lock the vault at once, on every server",
            Self::Select => "Open or choose",
            Self::Back => "Go back",
            Self::Search => "Filter the list, or search the card",
            Self::NextMatch => "Next match",
            Self::PreviousMatch => "Previous match",
            Self::History => "Switch between queue and history",
            Self::Whose => "Show all, your groups' or your own",
            Self::Backends => "Show each backend's health and what is stuck there",
            Self::Latency => "Latency against budgets, and findings",
            Self::Timeline => "Timeline: who did what, and when",
            Self::Recover => "Propose the inverse of what has run",
            Self::Files => "List files and other parts",
            Self::NextFile => "Next file or part",
            Self::PreviousFile => "Previous file or part",
            Self::NextHunk => "Next hunk",
            Self::PreviousHunk => "Previous hunk",
            Self::SideBySide => "Side by side, or unified",
            Self::Wrap => "Wrap or clip long lines",
            Self::Whitespace => "Show or hide spaces",
            Self::Raw => "Raw JSON that the digest covers",
            Self::Changes => "Changes since the last revision",
            Self::ExportTargets => "Save the target list to a file",
            Self::Up => "Up",
            Self::Down => "Down",
            Self::Left => "Left, when lines are clipped",
            Self::Right => "Right, when lines are clipped",
            Self::PageUp => "Page up",
            Self::PageDown => "Page down",
            Self::First => "Go to the start",
            Self::Last => "Go to the end",
            Self::NextControl => "Next control",
            Self::PreviousControl => "Previous control",
            Self::Drop => "Drop or keep a list item",
            Self::Newline => "New line, while typing",
            Self::Editor => "Edit the value in $EDITOR",
            Self::Help => "Search and run these commands",
            Self::Redraw => "Redraw the screen",
            Self::Suspend => "Suspend to the shell",
            Self::Quit => "Quit",
        }
    }

    /// These lead to a change in the queue, so stray typing must not give them.
    pub fn is_weighty(self) -> bool {
        matches!(
            self,
            Self::Approve
                | Self::Reject
                | Self::Edit
                | Self::TakeOver
                | Self::HandOver
                | Self::BreakGlass
                | Self::Retrospective
                | Self::Recover
                | Self::ExportTargets
        )
    }

    /// Where a list of `length` items is after this movement. `None` for any other intent.
    pub fn moved(self, from: usize, length: usize, page: usize) -> Option<usize> {
        let to = match self {
            Self::Up => from.saturating_sub(1),
            Self::Down => from + 1,
            Self::PageUp => from.saturating_sub(page),
            Self::PageDown => from + page,
            Self::First => 0,
            Self::Last => length,
            _ => return None,
        };
        Some(to.min(length.saturating_sub(1)))
    }
}
