//! Turns the evidence attached to a proposal into one status for each check.

use std::collections::BTreeMap;

use ed25519_dalek::VerifyingKey;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::attestation::{Envelope, Opened, Report};
use super::digest::Digest;
use super::mirrored::Reported;
use super::{Invalid, clip, keywords};

pub const MAX_EVIDENCE: usize = 200;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Evidence {
    Signed(Envelope),
    Claim { name: String, result: String },
}

impl Evidence {
    pub fn parse(json: &Value) -> Result<Self, Invalid> {
        let evidence = Self::deserialize(json).map_err(|_| {
            Invalid("must be a DSSE envelope, or an object with the strings name and result".into())
        })?;
        if let Self::Signed(envelope) = &evidence {
            envelope.check_size()?;
        }
        Ok(evidence)
    }
}

keywords! {
    CheckStatus {
        Passed = "passed",
        Failed = "failed",
        NotRun = "not_run",
        /// Signed for an earlier revision.
        Stale = "stale",
        /// A bare claim, an untrusted signature, or a result for another action.
        Unverified = "unverified",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub name: String,
    pub status: CheckStatus,
    pub required: bool,
    /// The name that policy gives the signer's key.
    pub attester: Option<String>,
    /// Why an unverified result is not believed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
    /// Present only when a trusted attester signed it for the current digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<Report>,
    /// The backend on whose word the result stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported_by: Option<String>,
    /// What that backend adds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
}

impl From<&Reported> for Check {
    fn from(Reported { name, status, source, remark }: &Reported) -> Self {
        Self {
            reported_by: Some(source.clone()),
            remark: remark.clone(),
            ..Self::bare(name, *status)
        }
    }
}

impl Check {
    fn bare(name: &str, status: CheckStatus) -> Self {
        Self {
            name: name.to_owned(),
            status,
            required: false,
            attester: None,
            doubt: None,
            report: None,
            reported_by: None,
            remark: None,
        }
    }

    fn doubted(name: &str, doubt: String) -> Self {
        Self { doubt: Some(doubt), ..Self::bare(name, CheckStatus::Unverified) }
    }

    pub fn blocks_approval(&self) -> bool {
        self.required && self.status != CheckStatus::Passed
    }

    /// Of several results under one name, the heaviest is shown, so a failure is never outvoted.
    fn weight(&self) -> u8 {
        match self.status {
            CheckStatus::NotRun => 0,
            CheckStatus::Unverified => 1,
            CheckStatus::Stale => 2,
            CheckStatus::Passed => 3,
            CheckStatus::Failed => 4,
        }
    }
}

/// The revisions that evidence may be about.
#[derive(Debug, Clone, Copy)]
pub struct Subjects<'a> {
    pub current: Digest,
    pub earlier: &'a [Digest],
}

/// Required checks first, then the rest by name.
pub fn assess(
    evidence: &[Evidence],
    required: &[String],
    attesters: &BTreeMap<String, VerifyingKey>,
    subjects: Subjects,
) -> Vec<Check> {
    let mut results: Vec<_> =
        evidence.iter().map(|item| weigh(item, attesters, subjects)).collect();
    // An attester's latest run counts. Its signed time decides, so replaying an old pass does nothing.
    results.sort_by_key(|check| {
        (check.report.as_ref().map(|report| report.finished_at), check.weight())
    });
    let latest: BTreeMap<_, _> = results
        .into_iter()
        .map(|check| ((check.name.clone(), check.attester.clone()), check))
        .collect();

    let mut by_name: BTreeMap<_, _> = required
        .iter()
        .map(|name| (name.clone(), Check::bare(name, CheckStatus::NotRun)))
        .collect();
    for check in latest.into_values() {
        if by_name.get(&check.name).is_none_or(|shown| shown.weight() < check.weight()) {
            by_name.insert(check.name.clone(), check);
        }
    }
    let mut checks: Vec<_> = by_name
        .into_values()
        .map(|check| Check { required: required.contains(&check.name), ..check })
        .collect();
    checks.sort_by_key(|check| !check.required);
    checks
}

fn weigh(
    evidence: &Evidence,
    attesters: &BTreeMap<String, VerifyingKey>,
    subjects: Subjects,
) -> Check {
    let envelope = match evidence {
        Evidence::Signed(envelope) => envelope,
        Evidence::Claim { name, result } => {
            return Check::doubted(
                name,
                format!("the agent claims {:?}, with no signature", clip(result, 40)),
            );
        }
    };
    let Some(Opened { subject, report, attester }) = envelope.open(attesters) else {
        return Check::doubted(
            "unreadable envelope",
            "it does not hold a yeanay check statement".into(),
        );
    };
    if attester.is_none() {
        return Check::doubted(&report.name, "no attester in policy signed it".into());
    }
    if subject == subjects.current {
        let status = if report.passed() { CheckStatus::Passed } else { CheckStatus::Failed };
        let check = Check::bare(&report.name, status);
        Check { attester, report: Some(report), ..check }
    } else if subjects.earlier.contains(&subject) {
        Check { attester, ..Check::bare(&report.name, CheckStatus::Stale) }
    } else {
        Check::doubted(&report.name, "it was signed for another action".into())
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;
    use ed25519_dalek::SigningKey;

    use super::CheckStatus::*;
    use super::*;
    use crate::model::attestation::{Assessment, Case, Findings, Parity};
    use crate::model::time::Time;

    const CURRENT: Digest = Digest([1; 32]);
    const BEFORE_EDIT: Digest = Digest([2; 32]);
    const TRUSTED: u8 = 1;
    const ALSO_TRUSTED: u8 = 2;
    const STRANGER: u8 = 3;

    fn report(exit_code: i32, at: i64) -> Report {
        Report {
            name: "tests".into(),
            command: vec![],
            exit_code,
            output_digest: Digest::default(),
            excerpt: String::new(),
            finished_at: Time(at),
            findings: Findings::default(),
        }
    }

    fn sign(subject: Digest, report: &Report, signer: u8) -> Envelope {
        Envelope::sign(subject, report, &SigningKey::from_bytes(&[signer; 32]))
    }

    fn status(envelopes: &[Envelope]) -> CheckStatus {
        let attesters = [TRUSTED, ALSO_TRUSTED].map(|seed| {
            (format!("ci-{seed}"), SigningKey::from_bytes(&[seed; 32]).verifying_key())
        });
        let evidence: Vec<_> = envelopes.iter().cloned().map(Evidence::Signed).collect();
        let subjects = Subjects { current: CURRENT, earlier: &[BEFORE_EDIT] };
        assess(&evidence, &["tests".into()], &attesters.into(), subjects)[0].status
    }

    #[test]
    fn only_a_trusted_result_for_this_digest_passes() {
        let (pass, fail) = (report(0, 1), report(1, 1));
        assert_eq!(status(&[]), NotRun);
        assert_eq!(status(&[sign(CURRENT, &pass, TRUSTED)]), Passed);
        assert_eq!(status(&[sign(CURRENT, &fail, TRUSTED)]), Failed);
        assert_eq!(status(&[sign(BEFORE_EDIT, &pass, TRUSTED)]), Stale);
        assert_eq!(status(&[sign(Digest([9; 32]), &pass, TRUSTED)]), Unverified);
        assert_eq!(status(&[sign(CURRENT, &pass, STRANGER)]), Unverified);

        let genuine = sign(CURRENT, &fail, TRUSTED);
        let forged = Envelope { payload: sign(CURRENT, &pass, TRUSTED).payload, ..genuine.clone() };
        assert_eq!(status(std::slice::from_ref(&forged)), Unverified);
        assert_eq!(status(&[genuine, forged]), Failed);
        assert_eq!(
            status(&[Envelope { signatures: vec![], ..sign(CURRENT, &pass, TRUSTED) }]),
            Unverified
        );
        assert_eq!(
            status(&[Envelope {
                payload_type: "text/plain".into(),
                ..sign(CURRENT, &pass, TRUSTED)
            }]),
            NotRun
        );
    }

    #[test]
    fn the_latest_run_counts_and_no_attester_outvotes_a_failure() {
        let run = |exit_code, at, signer| sign(CURRENT, &report(exit_code, at), signer);
        assert_eq!(status(&[run(1, 1, TRUSTED), run(0, 2, TRUSTED)]), Passed);
        assert_eq!(status(&[run(1, 2, TRUSTED), run(0, 1, TRUSTED)]), Failed, "a replayed pass");
        assert_eq!(status(&[run(1, 1, TRUSTED), run(0, 1, TRUSTED)]), Failed);
        assert_eq!(status(&[run(1, 1, TRUSTED), run(0, 2, ALSO_TRUSTED)]), Failed);
        assert_eq!(
            status(&[run(0, 1, TRUSTED), sign(BEFORE_EDIT, &report(1, 2), TRUSTED)]),
            Passed
        );
    }

    #[test]
    fn a_mismatch_fails_and_an_opinion_decides_nothing() {
        let case = Case { case: "1".into(), old: 1.into(), new: 2.into(), why: None };
        let with = |exit_code, findings| {
            status(&[sign(CURRENT, &Report { findings, ..report(exit_code, 1) }, TRUSTED)])
        };
        let parity = |mismatches, intended| Findings {
            parity: Some(Parity { compared: 9, mismatches, intended }),
            ..Findings::default()
        };
        let opinion = |label: &str| Findings {
            assessment: Some(Assessment { label: label.into(), by: None, reason: None }),
            ..Findings::default()
        };
        assert_eq!(with(0, parity(vec![case.clone()], vec![])), Failed);
        assert_eq!(with(0, parity(vec![], vec![case])), Passed);
        assert_eq!(with(0, opinion("dangerous")), Passed);
        assert_eq!(with(1, opinion("harmless")), Failed);
    }

    #[test]
    fn url_safe_base64_is_read() {
        let mut envelope = sign(CURRENT, &report(0, 1), TRUSTED);
        for text in [&mut envelope.payload, &mut envelope.signatures[0].sig] {
            *text = BASE64_URL_SAFE_NO_PAD.encode(BASE64_STANDARD.decode(&*text).unwrap());
        }
        assert_eq!(status(&[envelope]), Passed);
    }
}
