use proptest::prelude::*;

use super::*;

const NOW: Time = Time(1_798_898_400_000);
const SECOND: Micros = 1_000_000;

/// A request that began `age` seconds ago, and took these many seconds for each later step.
fn lap(ending: Ending, age: i64, steps: &[i64]) -> Lap {
    let start = micros(NOW) - age * SECOND;
    let later =
        |count: usize| steps.get(..count).map(|steps| start + steps.iter().sum::<i64>() * SECOND);
    Lap {
        group: 0,
        reviewer: None,
        ending,
        reason: None,
        marks: 0,
        times: [Some(start), Some(start), later(1), later(2), later(3)],
    }
}

fn batch(laps: &[Lap]) -> Laps {
    let group = Group {
        class: "deploy".into(),
        action_type: "deploy".into(),
        program: "1.0".into(),
        budget: Period::minutes(10),
    };
    Laps {
        first: 1,
        groups: vec![group],
        reviewers: vec!["a".into(), "b".into()],
        laps: laps.to_vec(),
    }
}

fn report(laps: &[Lap], window: Option<Period>) -> Report {
    let mut tally = Tally::new(Scope { window, now: NOW, in_depth: true });
    tally.add(&batch(laps));
    tally.finish()
}

/// A hundred requests, read and decided in good time by two people, with a little of everything.
fn healthy() -> Vec<Lap> {
    let request = |n: usize| {
        let (ending, reason) = if n.is_multiple_of(10) {
            (Ending::Deny, Some(RejectReason::ALL[n / 10 % 6]))
        } else {
            (Ending::Allow, None)
        };
        let wait = if n == 7 { 900 } else { 20 + n as i64 };
        let marks = Mark::ALL.get(n).map_or(0, |mark| mark.bit());
        Lap {
            reason,
            marks,
            reviewer: Some(n as u32 % 2),
            ..lap(ending, 9000, &[wait, 12 + n as i64 % 30, 2])
        }
    };
    (0..100).map(request).collect()
}

#[test]
fn each_finding_is_raised_by_its_own_workload_and_none_by_a_healthy_one() {
    let found = |laps: &[Lap]| {
        report(laps, None).findings.into_iter().map(|finding| finding.finding).collect::<Vec<_>>()
    };
    assert_eq!(found(&healthy()), []);
    for &symptom in Symptom::ALL {
        let mut laps = healthy();
        let retime =
            |lap: &mut Lap, steps: &[i64]| lap.times = self::lap(lap.ending, 9000, steps).times;
        for (n, lap) in laps.iter_mut().enumerate() {
            let some = n % 10 == 3;
            match symptom {
                Symptom::SlowToOpen if some => retime(lap, &[800, 20, 1]),
                Symptom::SlowToDecide if some => retime(lap, &[20, 800, 1]),
                Symptom::RubberStamp => {
                    (lap.ending, lap.reason) = (Ending::Allow, None);
                    retime(lap, &[30, 2, 1]);
                }
                Symptom::RawView if n % 2 == 0 => lap.marks |= Mark::RawOpened.bit(),
                Symptom::LeadingReason if some => {
                    (lap.ending, lap.reason) = (Ending::Deny, Some(RejectReason::UnsafeTiming))
                }
                Symptom::PersistsAfterRejection if some => lap.marks |= Mark::RevisesRejected.bit(),
                Symptom::ApprovedAgainUnread if some => {
                    lap.marks |= Mark::RepeatsExpired.bit();
                    retime(lap, &[30, 1, 1]);
                }
                Symptom::StalePreconditions if some => lap.marks |= Mark::Stale.bit(),
                Symptom::LateApprovals if some => lap.marks |= Mark::Unused.bit(),
                Symptom::OneReviewer if !some => lap.reviewer = Some(0),
                _ => {}
            }
        }
        assert_eq!(found(&laps), [symptom]);
    }
}

#[test]
fn one_unanswered_request_in_twenty_is_a_breach_however_quick_the_rest_and_whatever_the_window() {
    let mut laps = vec![lap(Ending::Allow, 60, &[2, 3]); 19];
    laps.push(lap(Ending::Pending, 7200, &[]));
    let class = report(&laps, Some(Period::minutes(60))).classes.remove(0);
    assert_eq!(class.total_time, Percentiles { p50: Some(5.0), p95: Some(5.0), count: 19 });
    assert_eq!(
        (class.pending, class.oldest_pending, class.breaches, class.over_budget),
        (1, Some(7200.0), 1, true)
    );
    assert_eq!(class.slowest[0].number, 20);
}

#[test]
fn times_that_run_backwards_are_counted_and_left_out() {
    let class =
        report(&[lap(Ending::Allow, 99, &[-5, 20, 1]), lap(Ending::Deny, 99, &[10, -30])], None)
            .classes
            .remove(0);
    let counts = [class.queue_wait, class.decision_time, class.total_time]
        .map(|figures| (figures.count, figures.p50));
    assert_eq!((class.backwards, counts), (2, [(1, Some(10.0)), (1, Some(20.0)), (1, Some(15.0))]));
}

fn any_lap() -> impl Strategy<Value = Lap> {
    let time = prop::option::weighted(0.8, -4_000_000i64..4_000_000)
        .prop_map(|offset| offset.map(|offset| micros(Time(NOW.0 + offset))));
    let (ending, reason) = (
        prop::sample::select(Ending::ALL),
        prop::option::of(prop::sample::select(RejectReason::ALL)),
    );
    (ending, reason, 0..2048u16, prop::option::of(0..2u32), prop::array::uniform5(time)).prop_map(
        |(ending, reason, marks, reviewer, times)| Lap {
            group: 0,
            reviewer,
            ending,
            reason,
            marks,
            times,
        },
    )
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn packing_loses_nothing_and_damaged_bytes_do_no_harm(laps in prop::collection::vec(any_lap(), 0..40), at: prop::sample::Index, byte: u8) {
        let mut bytes = batch(&laps).pack();
        prop_assert_eq!(Laps::unpack(1, &bytes), Some(batch(&laps)));
        *at.get_mut(&mut bytes) = byte;
        if let Some(unpacked) = Laps::unpack(1, &bytes) {
            let mut tally = Tally::new(Scope { window: None, now: NOW, in_depth: true });
            tally.add(&unpacked);
            prop_assert_eq!(tally.finish().classes.iter().map(|class| class.total).sum::<usize>(), unpacked.laps.len());
        }
    }

    #[test]
    fn with_every_request_answered_over_budget_means_that_the_p95_is(totals in prop::collection::vec(0i64..700, 1..60)) {
        let laps: Vec<_> = totals.iter().map(|total| lap(Ending::Allow, 9000, &[0, *total])).collect();
        let class = report(&laps, None).classes.remove(0);
        prop_assume!((class.total_time.p95.unwrap() - 600.0).abs() > 1e-6);
        prop_assert_eq!(class.over_budget, class.total_time.p95 > Some(600.0));
    }
}
