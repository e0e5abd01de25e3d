//! Policy's groups, and which of them are asked about an action.

use super::Policy;
use super::file::{Clock, File, Rules};
use crate::model::team::{Address, Rota, token_name};

impl Policy {
    /// The owners, and after escalation the groups that join them. None means every reviewer.
    pub fn asked(&self, address: Address) -> Vec<String> {
        let rules = self.rules(address.action_type);
        let mut by_system = rules.owners_by_system.iter();
        let own = by_system.find(|(system, _)| system.eq_ignore_ascii_case(address.system.trim()));
        let owners = own.map_or(&rules.owners, |(_, owners)| owners);
        // Escalation only widens: with no owners, everyone is asked already.
        let joins =
            |group: &&String| address.escalated && !owners.is_empty() && !owners.contains(group);
        owners.iter().chain(rules.escalate_to.iter().filter(joins)).cloned().collect()
    }

    pub fn asks(&self, address: Address, name: &str) -> bool {
        let asked = self.asked(address);
        asked.is_empty() || self.groups_of(name).iter().any(|group| asked.contains(group))
    }

    pub fn may_break_glass(&self, action_type: &str, name: &str) -> bool {
        self.rules(action_type)
            .break_glass
            .iter()
            .any(|named| named.trim().eq_ignore_ascii_case(name))
    }

    pub fn has_emergency_access(&self) -> bool {
        self.file.actions.values().any(|rules| !rules.break_glass.is_empty())
    }

    pub fn escalates_to(&self, action_type: &str) -> &[String] {
        &self.rules(action_type).escalate_to
    }

    pub fn groups_of(&self, name: &str) -> Vec<String> {
        let groups = self.file.groups.iter().filter(|(_, group)| {
            group.members.iter().any(|member| member.trim().eq_ignore_ascii_case(name))
        });
        groups.map(|(group, _)| group.clone()).collect()
    }

    pub fn members(&self, groups: &[String]) -> Vec<String> {
        let groups = groups.iter().filter_map(|name| self.file.groups.get(name));
        let members = groups.flat_map(|group| &group.members).flat_map(|name| token_name(name));
        members.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    pub fn group_names(&self) -> Vec<String> {
        self.file.groups.keys().cloned().collect()
    }

    /// A group with no hours is always on duty.
    pub fn rota(&self, groups: &[String]) -> Rota {
        let hours = groups.iter().map(|name| self.file.groups.get(name)?.hours.clone());
        Rota(hours.collect::<Option<_>>().unwrap_or_default())
    }

    /// The hours that count towards a new proposal's budget and expiry.
    pub fn counted_hours(&self, address: Address) -> Rota {
        match self.rules(address.action_type).clock {
            Clock::Wall => Rota::default(),
            Clock::WorkingHours => self.rota(&self.asked(address)),
        }
    }

    /// The name of a type's row and its class, which no agent can have made up.
    pub fn labels(&self, action_type: &str) -> Option<(&str, &str)> {
        let (row, rules) = self.row(action_type)?;
        Some((row, rules.class.as_ref().unwrap_or(row)))
    }

    /// What loads, and is unlikely to be meant.
    pub fn doubts(&self) -> Vec<String> {
        let mut doubts = Vec::new();
        for (name, rules) in &self.file.actions {
            let (terms, mut owners) = (
                self.terms(name),
                [&rules.owners].into_iter().chain(rules.owners_by_system.values()),
            );
            if !rules.second_reviewer_if.is_empty()
                && owners.any(|owners| self.members(owners).len() == 1)
            {
                doubts.push(format!(
                    "actions.{name}: it may need two reviewers, and its owners are one person"
                ));
            }
            if terms.expires_in <= terms.budget && !rules.escalate_to.is_empty() {
                doubts.push(format!(
                    "actions.{name}: it expires within its budget, so it never escalates"
                ));
            }
        }
        doubts
    }

    pub fn class_names(&self) -> Vec<String> {
        self.file
            .actions
            .iter()
            .map(|(row, rules)| rules.class.as_ref().unwrap_or(row).clone())
            .collect()
    }
}

pub(super) fn check_groups(file: &File) -> Result<(), String> {
    for (name, group) in &file.groups {
        if group.members.is_empty() {
            return Err(format!(
                "groups.{name}: it has no members, so nobody could decide; add one"
            ));
        }
        if group.hours.as_ref().is_some_and(|hours| !hours.has_days()) {
            return Err(format!(
                "groups.{name}: its hours have no days; add one, or remove `hours`"
            ));
        }
        let bad = group.members.iter().find_map(|member| token_name(member).err());
        bad.map_or(Ok(()), |problem| Err(format!("groups.{name}.members: {problem}")))?;
    }
    Ok(())
}

pub(super) fn check_row(file: &File, rules: &Rules) -> Result<(), String> {
    let owners = || rules.owners.iter().chain(rules.owners_by_system.values().flatten());
    if let Some(name) =
        owners().chain(&rules.escalate_to).find(|name| !file.groups.contains_key(*name))
    {
        return Err(format!(
            "there is no group {name:?}; mend its spelling, or add it under `groups`"
        ));
    }
    for name in &rules.break_glass {
        token_name(name).map_err(|problem| format!("break_glass: {problem}"))?;
        if file.groups.contains_key(name) {
            return Err(format!("break_glass: {name} is a group; name each person"));
        }
    }
    if rules.owners_by_system.values().any(Vec::is_empty) {
        return Err("each system in `owners_by_system` needs a group".into());
    }
    if rules.owners.is_empty() && !rules.owners_by_system.is_empty() {
        return Err(
            "add `owners`, or a proposer could reach every reviewer by naming another system"
                .into(),
        );
    }
    if rules.clock == Clock::WorkingHours && owners().all(|name| file.groups[name].hours.is_none())
    {
        return Err("`clock: working_hours` needs `owners` whose group has `hours`".into());
    }
    Ok(())
}
