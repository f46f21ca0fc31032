use std::sync::Arc;

use foldhash::HashMap;

use super::query::Condition;
use super::{AgentEntry, Query};
use crate::AgentAddress;

type Entries = HashMap<AgentAddress, Arc<AgentEntry>>;

/// The entries under each value of one field.
type Postings = HashMap<String, Entries>;

/// The entries by address, and by skill, tag and org.
#[derive(Default)]
pub(super) struct Index {
    entries: Entries,
    skills: Postings,
    tags: Postings,
    orgs: Postings,
}

impl Index {
    pub fn get(&self, address: &str) -> Option<&Arc<AgentEntry>> {
        self.entries.get(address)
    }

    pub fn addresses(&self) -> impl Iterator<Item = &AgentAddress> {
        self.entries.keys()
    }

    /// The address must be vacant.
    pub fn insert(&mut self, entry: &Arc<AgentEntry>) {
        self.entries.insert(entry.address.clone(), entry.clone());
        self.for_each_term(entry, |postings, term| {
            // Most terms are known already, and need no copy.
            let entries = match postings.get_mut(term) {
                Some(entries) => entries,
                None => postings.entry(term.to_owned()).or_default(),
            };
            entries.insert(entry.address.clone(), entry.clone());
        });
    }

    pub fn remove(&mut self, address: &str) -> Option<Arc<AgentEntry>> {
        let entry = self.entries.remove(address)?;
        self.for_each_term(&entry, |postings, term| {
            let Some(entries) = postings.get_mut(term) else { return };
            entries.remove(address);
            if entries.is_empty() {
                postings.remove(term);
            }
        });
        Some(entry)
    }

    /// The matches, in the order in which they are worth trying.
    pub fn list(&self, query: &Query) -> Vec<Arc<AgentEntry>> {
        let mut found: Vec<_> =
            self.candidates(query).filter(|entry| query.matches(entry)).cloned().collect();
        found.sort_unstable_by(|a, b| (a.status, &a.address).cmp(&(b.status, &b.address)));
        found
    }

    /// The fewest entries that one of the query's conditions leaves.
    fn candidates(&self, query: &Query) -> impl Iterator<Item = &Arc<AgentEntry>> {
        let (mut exact, mut fewest) = (None, Some(&self.entries));
        for condition in &query.conditions {
            let entries = match condition {
                Condition::Address(address) => {
                    (exact, fewest) = (self.entries.get(address), None);
                    break;
                }
                Condition::Skill(id) => self.skills.get(id),
                Condition::Tag(tag) => self.tags.get(tag),
                Condition::Org(org) => self.orgs.get(org),
                _ => continue,
            };
            fewest = std::cmp::min_by_key(fewest, entries, |entries| entries.map(Entries::len));
        }
        exact.into_iter().chain(fewest.into_iter().flat_map(Entries::values))
    }

    fn for_each_term(&mut self, entry: &AgentEntry, mut visit: impl FnMut(&mut Postings, &str)) {
        visit(&mut self.orgs, entry.address.org());
        for skill in &entry.card().skills {
            visit(&mut self.skills, &skill.id);
            skill.tags.iter().for_each(|tag| visit(&mut self.tags, tag));
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use a2akit_core::CardDocument;

    use super::*;
    use crate::AgentStatus;

    /// An agent whose one skill is tagged with the skill's own id.
    pub fn entry(address: &str, skill: &str) -> Arc<AgentEntry> {
        let skills = serde_json::json!([{"id": skill, "tags": [skill]}]);
        let card = serde_json::json!({"name": "A", "url": "http://a.example", "skills": skills});
        Arc::new(AgentEntry {
            address: address.parse().unwrap(),
            status: AgentStatus::Online,
            status_source: None,
            names_process: true,
            document: CardDocument::read(card.to_string().as_bytes()).unwrap(),
        })
    }

    #[test]
    fn an_indexed_query_visits_only_its_own_entries() {
        let mut index = Index::default();
        (0..50).for_each(|n| index.insert(&entry(&format!("big/unit/{n}"), "common")));
        let rare = entry("small/unit/one", "rare");
        index.insert(&rare);
        for (query, visited) in [
            (Query::skill("rare"), 1),
            (Query::tag("rare"), 1),
            (Query::skill("common").and_org("small"), 1),
            (Query::tag("common").and_address(rare.address.clone()), 1),
            (Query::skill("missing").and_org("big"), 0),
            (Query::unit("unit"), 51),
        ] {
            assert_eq!(index.candidates(&query).count(), visited, "{query}");
        }
    }

    #[test]
    fn a_removed_entry_leaves_no_terms_behind() {
        let mut index = Index::default();
        index.insert(&entry("a/b/c", "skill"));
        index.remove("a/b/c").unwrap();
        assert!([index.skills, index.tags, index.orgs].iter().all(Postings::is_empty));
    }
}
