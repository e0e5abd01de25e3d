//! The queue or history: a window of rows around the selection, however long the list is.

use super::field::Field;
use crate::model::team::Whose;
use crate::queue::{Anchor, Cursor, Page, Query, Row, View};

#[derive(Debug)]
pub struct List {
    pub view: View,
    pub whose: Whose,
    pub filter: Field,
    /// `None` until this view has been loaded.
    pub page: Option<Page>,
    pub selected: usize,
    /// The first row on screen, and how many fit, as last drawn.
    pub top: usize,
    pub height: usize,
    /// The selection is a row, not an index, so arrivals cannot move it.
    anchor: Anchor,
    outdated: bool,
    refiltered: bool,
    /// The selection waits for a page to tell which row it is.
    is_seeking: bool,
    /// The filter had true matches when it was typed.
    is_exact: bool,
    loading: bool,
    /// The page on its way may still hold a row that has been removed since.
    overtaken: bool,
}

impl List {
    pub fn new() -> Self {
        Self {
            view: View::Pending,
            whose: Whose::All,
            filter: Field::default(),
            page: None,
            selected: 0,
            top: 0,
            height: 0,
            anchor: Anchor::Index(0),
            outdated: true,
            refiltered: false,
            is_seeking: false,
            is_exact: true,
            loading: false,
            overtaken: false,
        }
    }

    /// Whether the rows are those of the present view, filter and selection.
    pub fn is_loaded(&self) -> bool {
        self.page.is_some()
            && !self.refiltered
            && !self.is_seeking
            && (self.total() == 0 || self.row(self.selected).is_some())
    }

    pub fn total(&self) -> usize {
        self.page.as_ref().map_or(0, |page| page.total)
    }

    pub fn row(&self, index: usize) -> Option<&Row> {
        let page = self.page.as_ref()?;
        page.rows.get(index.checked_sub(page.offset)?)
    }

    pub fn rows(&self) -> &[Row] {
        self.page.as_ref().map_or(&[], |page| &page.rows)
    }

    pub fn selected_id(&self) -> Option<&str> {
        self.row(self.selected).map(|row| row.proposal.id.as_str())
    }

    pub fn select(&mut self, index: usize) {
        (self.selected, self.is_seeking) = (index.min(self.total().saturating_sub(1)), false);
        self.anchor = self
            .row(self.selected)
            // Until the new rows come, the one here is not the one that is meant.
            .filter(|_| !self.refiltered)
            .map_or(Anchor::Index(self.selected), |row| Anchor::Row(row.cursor));
        let reach = [
            self.selected.saturating_sub(self.height),
            (self.selected + self.height).min(self.total().saturating_sub(1)),
        ];
        self.outdated |= self.total() > 0 && reach.iter().any(|index| self.row(*index).is_none());
    }

    /// Selects the row after this place, or else the last.
    pub fn select_after(&mut self, cursor: Cursor) {
        self.anchor = Anchor::Row(Cursor { seq: cursor.seq + 1, ..cursor });
        (self.is_seeking, self.outdated) = (true, true);
    }

    pub fn refresh(&mut self) {
        self.outdated = true;
    }

    /// After the filter has changed: the selected row stays selected if it still matches.
    pub fn refilter(&mut self) {
        (self.refiltered, self.outdated) = (true, true);
    }

    pub fn show(&mut self, whose: Whose) {
        *self = Self { whose, filter: std::mem::take(&mut self.filter), ..self.emptied() };
    }

    fn emptied(&self) -> Self {
        let Self { view, whose, height, loading, overtaken, .. } = *self;
        Self { view, whose, height, loading, overtaken, ..Self::new() }
    }

    /// Completes "Queue" or "History".
    pub fn whose_words(&self) -> &'static str {
        match self.whose {
            Whose::All => "",
            Whose::Groups => ", my groups",
            Whose::Mine => ", mine",
        }
    }

    pub fn switch_view(&mut self) {
        let view = if self.view == View::Pending { View::History } else { View::Pending };
        *self = Self { view, ..self.emptied() };
    }

    /// Takes a decided proposal off the queue at once, so that the next key cannot reopen it.
    pub fn remove(&mut self, id: &str) {
        self.overtaken = self.loading;
        let Some(page) = self.page.as_mut().filter(|_| self.view == View::Pending) else { return };
        if let Some(at) = page.rows.iter().position(|row| row.proposal.id == id) {
            page.rows.remove(at);
            page.total -= 1;
            let removed = page.offset + at;
            self.select(self.selected - usize::from(removed < self.selected));
        }
    }

    /// The query to send, if one is needed. Only one is ever on its way.
    pub fn next_query(&mut self) -> Option<Query> {
        if self.loading || !self.outdated {
            return None;
        }
        (self.loading, self.outdated) = (true, false);
        Some(Query {
            view: self.view,
            whose: self.whose,
            filter: self.filter.text().to_owned(),
            anchor: self.anchor,
            reach: self.height.max(20) + 10,
        })
    }

    /// `None` for a query that failed.
    pub fn receive(&mut self, query: &Query, page: Option<Page>) {
        self.loading = false;
        if std::mem::take(&mut self.overtaken) {
            return self.refresh();
        }
        let Some(page) = page.filter(|_| {
            (query.view, query.whose) == (self.view, self.whose)
                && query.filter == self.filter.text()
        }) else {
            return;
        };
        // Once the last true match has been decided, rows that merely hold its letters must not take its place.
        if self.refiltered || self.page.is_none() {
            self.is_exact = !page.loose;
        }
        let page = if page.loose && self.is_exact {
            Page { rows: Vec::new(), total: 0, offset: 0, anchor: 0, ..page }
        } else {
            page
        };
        let still_there = page.rows.iter().any(|row| Anchor::Row(row.cursor) == self.anchor);
        if std::mem::take(&mut self.refiltered) && !still_there {
            self.anchor = Anchor::Index(0);
        }
        let index = match self.anchor {
            anchor if anchor == query.anchor => Some(page.anchor),
            Anchor::Index(index) => Some(index),
            Anchor::Row(cursor) => {
                page.rows.iter().position(|row| row.cursor == cursor).map(|at| page.offset + at)
            }
        };
        match index {
            Some(index) => {
                self.page = Some(page);
                self.select(index);
            }
            // The selection has moved beyond this page since it was asked for.
            None => self.outdated = true,
        }
    }
}
