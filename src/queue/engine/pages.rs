//! A view in batches, or as a window around a row: from the database, or through the filter's index.

use async_trait::async_trait;
use tokio::sync::OwnedMutexGuard;

use super::{Attempt, Engine, off_thread};
use crate::model::Invalid;
use crate::model::json::MAX_BYTES;
use crate::model::team::Whose;
use crate::queue::search::Index;
use crate::queue::{Anchor, Browse, Cursor, Detail, Page, Query, Result, Row, View};
use crate::store::Snapshot;

#[async_trait]
impl Browse for Engine {
    async fn list(&self, view: View, whose: Whose, mut after: Option<Cursor>) -> Result<Vec<Row>> {
        self.attempt(async {
            let (mut snapshot, policy) = (self.swept().await?, self.shared.policy.current()?);
            loop {
                let mut rows = snapshot.rows_after(view, after, self.sees_only(), 512).await?;
                after = rows.last().map(|row| row.cursor);
                rows.retain(|row| self.admits(whose, row.proposal.address(), &policy));
                if after.is_none() || !rows.is_empty() {
                    return Ok(rows);
                }
            }
        })
        .await
    }

    async fn expand(&self, rows: &[Cursor]) -> Result<Vec<Detail>> {
        self.attempt(async {
            // Read again, because any of them may have been edited since.
            let mut snapshot = self.shared.store.read().await?;
            let mut rows =
                snapshot.rows(&rows.iter().map(|row| row.seq).collect::<Vec<_>>()).await?;
            rows.retain(|row| {
                self.sees_only().is_none_or(|own| row.proposal.token.as_deref() == Some(own))
            });
            if rows.len() > 1
                && rows.iter().map(|row| row.proposal.bytes).sum::<usize>() > 2 * MAX_BYTES
            {
                return Err(Invalid("those are too large together; ask for fewer".into()).into());
            }
            self.details(&mut snapshot, rows).await
        })
        .await
    }
}

impl Engine {
    pub(super) async fn whole_page(&self, query: &Query) -> Attempt<Page> {
        let (mut snapshot, _) = self.sweep().await?;
        let total = snapshot.head().await?.total(query.view);
        let anchor = match query.anchor {
            Anchor::Index(index) => index,
            Anchor::Row(cursor) => snapshot.rank(query.view, cursor).await?,
        };
        let page = Page::around(anchor, total, query.reach);
        Ok(Page {
            rows: snapshot.rows_at(query.view, page.offset, page.length(query.reach)).await?,
            ..page
        })
    }

    pub(super) async fn filtered_page(&self, query: &Query) -> Attempt<Page> {
        let ((mut snapshot, index), filter) = (self.index(query.view).await?, query.filter.clone());
        let (engine, whose, policy) = (self.clone(), query.whose, self.shared.policy.current()?);
        let matching =
            move || index.matching(&filter, |address| engine.admits(whose, address, &policy));
        let (matches, loose) = off_thread(matching).await?;
        let anchor = match query.anchor {
            Anchor::Index(index) => index,
            Anchor::Row(cursor) => matches.partition_point(|other| *other < cursor),
        };
        let page = Page::around(anchor, matches.len(), query.reach);
        let seqs: Vec<_> = matches
            .iter()
            .skip(page.offset)
            .take(page.length(query.reach))
            .map(|cursor| cursor.seq)
            .collect();
        Ok(Page { rows: snapshot.rows(&seqs).await?, loose, ..page })
    }

    /// The view's index, and a snapshot that it agrees with.
    pub(super) async fn index(&self, view: View) -> Attempt<(Snapshot, OwnedMutexGuard<Index>)> {
        const CHEAPER_TO_RELOAD: i64 = 5000;
        let index = if view == View::Pending {
            &self.shared.pending_index
        } else {
            &self.shared.history_index
        };
        let mut index = index.clone().lock_owned().await;
        let (mut snapshot, _) = self.sweep().await?;
        let latest = snapshot.head().await?.event_seq;
        if index.as_of == Some(latest) {
            return Ok((snapshot, index));
        }
        let since = index.as_of.filter(|known| latest - known < CHEAPER_TO_RELOAD);
        let listing = snapshot.listing(view, since).await?;
        let changed = match since {
            Some(event) => Some(snapshot.changed_after(event).await?),
            None => None,
        };
        let index = off_thread(move || {
            index.update(changed, &listing, latest);
            index
        });
        Ok((snapshot, index.await?))
    }
}
