//! What a gate says of itself. It runs on the proposer's side, so a server takes none of it as fact.

use super::access::Outcome;
use crate::card::text::quoted;
use crate::model::clip;
use crate::model::mirrored::Brief;
use crate::model::proposal::Source;
use crate::model::submission::Submission;
use crate::model::team::Token;
use crate::queue::api::Cause;

const GATES: [&str; 7] =
    ["propose", Source::RUN, "patch", "terraform", "recover", Source::HOOK, "mcp"];
/// An agent starts these, and so could read their token.
const INSIDE_AGENTS: [&str; 2] = [Source::HOOK, "mcp"];

pub fn check_source(source: &Source, token: &Token, submissions: &[Submission]) -> Outcome<()> {
    let is_tool_call = |submission: &Submission| submission.action.type_name().starts_with("mcp.");
    let is_short =
        source.editable.len() <= 8 && source.editable.iter().all(|pointer| pointer.len() <= 256);
    if !GATES.contains(&source.gate.as_str()) || !is_short {
        return Err(
            Cause::Invalid.saying(format!("source is not that of a gate: {}", GATES.join(", ")))
        );
    }
    if source.card.is_some() && !submissions.iter().all(is_tool_call) {
        return Err(Cause::Invalid
            .saying("only policy chooses the card of this type; leave source.card out"));
    }
    if INSIDE_AGENTS.contains(&source.gate.as_str()) {
        token.expect_harmless().map_err(|problem| Cause::Forbidden.saying(problem))?;
    }
    Ok(())
}

/// Keeps what a gate may add, as quotations. Check results are a backend's alone, and a schema could take for ever to apply.
pub fn as_hearsay(brief: Brief) -> Brief {
    let said = |text: String| format!("Its gate says {}", quoted(&clip(&text, 500)));
    let all = |texts: Vec<String>| texts.into_iter().take(8).map(said).collect();
    Brief {
        warnings: all(brief.warnings),
        limits: all(brief.limits),
        cannot_approve: brief
            .cannot_approve
            .map(|why| format!("its gate says {}", quoted(&clip(&why, 500)))),
        claims: brief.claims.iter().take(8).map(|claim| clip(claim, 1000)).collect(),
        ..Brief::default()
    }
}
