//! One window over several sorted lists. A merged cursor's number also says which member it is from.

use super::Merged;
use crate::queue::{Anchor, Cursor, Page, Query, Result};

const START: Cursor = Cursor { place: i64::MIN, seq: 0 };
const END: Cursor = Cursor { place: i64::MAX, seq: 0 };

impl Merged {
    pub(super) async fn merged_page(&self, query: &Query) -> Result<Page> {
        let page = match query.anchor {
            Anchor::Row(cursor) => self.around(query, cursor).await?,
            Anchor::Index(index) => self.at(query, index).await?,
        };
        let mut memory = self.memory();
        memory.anchor =
            page.rows.get(page.anchor - page.offset).map(|row| (page.anchor, row.cursor));
        if memory.homes.len() > 10_000 {
            memory.homes.clear();
        }
        let home = |seq: i64| seq as usize % self.members.len();
        memory
            .homes
            .extend(page.rows.iter().map(|row| (row.proposal.id.clone(), home(row.cursor.seq))));
        Ok(page)
    }

    /// No member knows the merged list's indexes, so this walks there from the last page or an end.
    async fn at(&self, query: &Query, index: usize) -> Result<Page> {
        const MOST_STEPS: usize = 200;
        let last = self.memory().anchor.filter(|(at, _)| at.abs_diff(index) < index);
        let mut page = self.around(query, last.map_or(START, |(_, cursor)| cursor)).await?;
        for _ in 0..MOST_STEPS {
            let wanted = index.min(page.total.saturating_sub(1));
            let nearest = wanted.saturating_sub(page.offset).min(page.rows.len().saturating_sub(1));
            let Some(row) = page.rows.get(nearest).filter(|_| page.anchor != wanted) else { break };
            let is_near_end = page.total - wanted < wanted.abs_diff(page.offset + nearest);
            page = self.around(query, if is_near_end { END } else { row.cursor }).await?;
        }
        Ok(page)
    }

    async fn around(&self, query: &Query, cursor: Cursor) -> Result<Page> {
        let count = self.members.len() as i64;
        let own_query = |member: i64| {
            // The member's first number whose merged one is not before the cursor's.
            let seq = (cursor.seq - member + count - 1).div_euclid(count);
            // A server's rows show its name here, and it does not know that name.
            let name = self.members[member as usize]
                .server
                .as_ref()
                .map(|server| server.name().to_lowercase());
            let words = query.filter.split_whitespace();
            let others: Vec<_> = words.filter(|word| name != Some(word.to_lowercase())).collect();
            Query {
                anchor: Anchor::Row(Cursor { seq, ..cursor }),
                filter: others.join(" "),
                ..query.clone()
            }
        };
        let pages = self.ask_all(|member, queue| {
            let query = own_query(member as i64);
            Box::pin(async move { queue.page(&query).await })
        });
        let pages = pages.await?;
        let loose = pages.iter().flatten().all(|page| page.loose || page.total == 0)
            && !query.filter.trim().is_empty();
        let (mut rows, mut offset, mut total) = (Vec::new(), 0, 0);
        for (page, member) in pages.into_iter().zip(0..) {
            let Some(mut page) = page.filter(|page| loose || !page.loose) else { continue };
            page.rows.iter_mut().for_each(|row| row.cursor.seq = row.cursor.seq * count + member);
            (offset, total) = (offset + page.offset, total + page.total);
            rows.append(&mut page.rows);
        }
        rows.sort_by_key(|row| row.cursor);
        let page = Page::around(
            offset + rows.partition_point(|row| row.cursor < cursor),
            total,
            query.reach,
        );
        let rows = rows
            .into_iter()
            .skip(page.offset.saturating_sub(offset))
            .take(page.length(query.reach))
            .collect();
        Ok(Page { rows, loose, ..page })
    }
}
