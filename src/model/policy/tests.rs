use serde_json::json;

use super::*;
use crate::model::secrets::MaskKey;
use crate::model::time::Time;

const KEY: MaskKey = MaskKey([0; 32]);
const TRUSTED: Precedent =
    Precedent { approved_before: true, overruled: false, auto_count: 0, auto_sum: 0.0 };

fn parse(text: &str) -> Result<Policy, Invalid> {
    Policy::parse(text, |_| Ok(include_str!("../../../tests/data/keys/ci.pub").into()))
}

fn example() -> Policy {
    parse(include_str!("../../../tests/data/policy.yaml")).unwrap()
}

/// The verdict, rule and reason, on one line.
fn rule_with(policy: &Policy, action: Value, precedent: Precedent, runs_argv: bool) -> String {
    let Canonical { action, violation, .. } =
        policy.canonical(action.try_into().unwrap(), &KEY).unwrap();
    let checks =
        policy.assess(action.type_name(), &[], Subjects { current: action.digest(), earlier: &[] });
    let now: Time = "2027-06-01".parse().unwrap();
    let violation = violation.as_ref();
    let ruling = policy.rule(&Case {
        action: &action,
        violation,
        runs_argv,
        edited: false,
        checks: &checks,
        precedent,
        now,
    });
    format!("{} {}: {}", ruling.verdict, ruling.rule, ruling.because)
}

#[track_caller]
fn assert_starts(actual: String, expected: &str) {
    assert!(actual.starts_with(expected), "{actual:?} does not start with {expected:?}");
}

fn refund(amount: Value) -> Value {
    json!({"type": "payment.refund", "params": {"order": "1", "amount": amount}, "preconditions": {"order_version": "1"}})
}

#[test]
fn the_first_matching_rule_wins() {
    let policy = example();
    let mail =
        |to: &str| json!({"type": "message.send", "params": {"to": [to], "cc": [], "bcc": []}});
    let records = vec![json!({"id": 1, "after": null}); 26];
    for (action, expected) in [
        (refund(json!(50)), "auto mode"),
        (refund(json!(50.01)), "review review_if[0]: amount 50.01 is above 50"),
        (refund(json!(501)), "second_reviewer second_reviewer_if[0]"),
        (refund(json!(2001)), "refuse refuse_if[0]"),
        (refund(json!("5")), "refuse schema: params.amount"),
        (
            json!({"type": "payment.refund", "params": {"order": "1"}}),
            "refuse schema: params does not fit the schema: \"amount\"",
        ),
        (
            json!({"type": "payment.refund", "params": {"order": "1", "amount": 1}}),
            "refuse require: order_version",
        ),
        (mail("Ops <ops@EXAMPLE.com>"), "auto mode"),
        (mail("a@example.com.evil.test"), "review review_if[0]"),
        (mail("a@evil.test, b@example.com"), "review review_if[0]"),
        (
            json!({"type": "message.send", "params": {"to": []}}),
            "review review_if[1]: cc is missing",
        ),
        (json!({"type": "repo.patch", "params": {}}), "refuse params: params.patch is missing"),
        (
            json!({"type": "repo.patch", "params": {"patch": "", "base_revision": "a"}}),
            "review checks",
        ),
        (
            json!({"type": "account.merge", "params": {"records": records, "snapshot_id": 1}}),
            "refuse max_targets: 26",
        ),
        (json!({"type": "backup.delete", "params": {}}), "refuse mode"),
        (json!({"type": "Backup.Delete", "params": {}}), "refuse type"),
        (json!({"type": "root_key.destroy", "params": {}}), "refuse mode"),
        (json!({"type": "other", "params": {}}), "review unknown_types"),
    ] {
        assert_starts(rule_with(&policy, action, TRUSTED, false), expected);
    }
}

#[test]
fn precedent_can_only_add_review() {
    for (precedent, expected) in [
        (Precedent { approved_before: false, ..TRUSTED }, "review review_if[1]"),
        (Precedent { auto_count: 19, auto_sum: 390.0, ..TRUSTED }, "auto"),
        (Precedent { auto_count: 20, ..TRUSTED }, "review auto_limit"),
        (Precedent { auto_sum: 390.5, ..TRUSTED }, "review auto_limit"),
        (Precedent { overruled: true, ..TRUSTED }, "review overruled"),
    ] {
        assert_starts(rule_with(&example(), refund(json!(10)), precedent, false), expected);
    }
}

#[test]
fn a_field_that_cannot_be_tested_counts_as_matched() {
    let policy = parse("actions: {t: {mode: auto, review_if: [{field: /n, above: 9007199254740992}, {field: /force, equals: true}]}}").unwrap();
    for (params, expected) in [
        (json!({"n": 9007199254740992u64, "force": false}), "auto"),
        (json!({"n": 9007199254740993u64, "force": false}), "review review_if[0]"),
        (json!({"n": "1", "force": false}), "review review_if[0]: n is not a number"),
        (json!({"n": 1, "force": "true"}), "review review_if[1]: force is not true or false"),
        (json!({"n": 1}), "review review_if[1]: force is missing"),
    ] {
        assert_starts(
            rule_with(&policy, json!({"type": "t", "params": params}), TRUSTED, false),
            expected,
        );
    }
}

#[test]
fn a_command_cannot_borrow_a_milder_type() {
    let policy = parse(
        "actions:\n  mild: {mode: auto}\n  open: {mode: auto, card: shell.exec}\n  \
         look: {mode: auto, card: shell.exec, commands: [git status, 'cat *', [echo, ...]]}",
    )
    .unwrap();
    for (name, command, expected) in [
        ("mild", "ls", "refuse commands"),
        ("open", "ls", "refuse commands"),
        ("look", "git status", "auto"),
        ("look", "git status --other", "refuse commands"),
        ("look", "cat file", "auto"),
        ("look", "cat --help", "refuse commands"),
        ("look", "echo a b", "auto"),
        ("look", "echo a -n", "refuse commands"),
        ("shell.exec", "ls", "review"),
    ] {
        let action =
            json!({"type": name, "params": {"argv": command.split(' ').collect::<Vec<_>>()}});
        assert_starts(rule_with(&policy, action, TRUSTED, true), expected);
    }
}

#[test]
fn defaults_fill_once_and_never_stand_in_for_a_required_field() {
    let policy = parse(
        "actions: {t: {require: [c], schema: {required: [a], properties: {a: {default: 1}, c: {default: 1}, \
         b: {default: {}, properties: {deep: {default: no}}}}}}}",
    )
    .unwrap();
    let once =
        policy.canonical(json!({"type": "t", "params": {}}).try_into().unwrap(), &KEY).unwrap();
    assert_eq!(once.action.params(), &json!({"b": {"deep": "no"}}));
    assert_eq!(once.defaulted, ["/b"]);
    assert_eq!(policy.canonical(once.action.clone(), &KEY).unwrap().action, once.action);
}

#[test]
fn a_secret_is_validated_but_never_quoted() {
    let policy = parse("actions: {t: {schema: {properties: {pin: {type: string, maxLength: 4, writeOnly: true}}}}}").unwrap();
    let ruling =
        |pin| rule_with(&policy, json!({"type": "t", "params": {"pin": pin}}), TRUSTED, false);
    assert_starts(ruling("1234"), "review");
    assert_starts(ruling("SECRET"), "refuse schema: params.pin");
    assert!(!ruling("SECRET").contains("SECRET"));
    for action in [
        json!({"type": "T", "params": {"pin": "SECRET"}}),
        json!({"type": "HTTP.request", "params": {"url": "https://u:SECRET@h", "headers": "Cookie: SECRET"}}),
    ] {
        assert!(
            !policy
                .canonical(action.try_into().unwrap(), &KEY)
                .unwrap()
                .action
                .json()
                .to_string()
                .contains("SECRET")
        );
    }

    let either = parse("actions: {t: {schema: {oneOf: [{required: [pin], properties: {pin: {type: string, writeOnly: true}}}, {required: [key]}]}}}").unwrap();
    assert_starts(
        rule_with(&either, json!({"type": "t", "params": {"pin": "1"}}), TRUSTED, false),
        "review",
    );
    assert_starts(
        rule_with(&either, json!({"type": "t", "params": {"pin": 1}}), TRUSTED, false),
        "refuse schema",
    );
}

#[test]
fn a_broken_policy_names_the_place() {
    for (text, expected) in [
        ("actions:\n  t:\n    mod: auto\n", "line 3"),
        ("actions:\n  t:\n    mode: sometimes\n", "is not one of auto"),
        ("actions:\n  t:\n    budget: 10\n", "with a unit"),
        ("actions:\n  t:\n    review_if: [{field: n, above: 1}]\n", "write /n"),
        ("actions:\n  t:\n    review_if: [{field: /n, abve: 1}]\n", "abve"),
        ("actions:\n  t:\n    schema: {type: thing}\n", "schema/type"),
        (
            "actions: {t: {schema: {properties: {a: {$ref: '#x'}}, $defs: {b: {$anchor: x}}}}}",
            "like #/$defs/name",
        ),
        (
            "actions: {t: {schema: {unevaluatedProperties: {writeOnly: true}}}}",
            "would not be masked",
        ),
        (
            "actions: {t: {schema: {properties: {n: {exclusiveMinimun: 0}}}}}",
            "schema/properties/n/exclusiveMinimun is not a schema keyword",
        ),
        (
            "actions: {t: {editable: [/amout], schema: {additionalProperties: false, properties: {amount: {}}}}}",
            "/amout is not a param",
        ),
        ("", "is empty"),
        ("actions:\n  t: {}\n  t: {}\n", "line 3"),
        (
            "actions:\n  shell.exec:\n    schema: {properties: {command: {writeOnly: true}}}\n",
            "must see it",
        ),
    ] {
        let error = parse(text).unwrap_err().0;
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_policy_reads_the_same_however_it_was_saved() {
    let policy = parse("\u{feff}version: 3\r\n\r\nactions:\r\n  t:\r\n    mode: Human-Only\r\n    budget: 2 Hours\r\n").unwrap();
    assert_eq!(policy.terms("t").budget, Period::minutes(120));
    assert_starts(
        rule_with(&policy, json!({"type": "t", "params": {}}), TRUSTED, false),
        "refuse mode",
    );
    assert!(parse("# nothing yet\n").is_ok());
}

#[test]
fn padding_past_the_analysis_cannot_make_a_forbidden_command_automatic() {
    let text = "actions: {read: {mode: auto, card: shell.exec, commands: ['cat ...', 'sh [-c] ...']}, no: {mode: forbidden, card: shell.exec, commands: [cat .env]}}";
    let (policy, gap) = (Policy::parse(text, |_| Err(String::new())).unwrap(), " ".repeat(2 << 20));
    assert_eq!(policy.type_of_command("cat a"), "read");
    assert_eq!(policy.type_of_command(&format!("cat {gap}.env")), "no");
    assert_eq!(policy.type_of_command(&format!("sh -c 'cat .env'{gap}x")), "shell.exec");
}

#[test]
fn a_limit_that_is_left_blank_is_not_taken_for_no_limit() {
    for key in ["card", "schema", "editable", "commands", "max_targets", "auto_limit"] {
        let text = format!("actions:\n  t:\n    {key}:\n      # later\n    mode: auto\n");
        let error = parse(&text).unwrap_err().0;
        assert!(error.contains("has no value") && error.contains("line 3"), "{error}");
    }
    let half = "actions: {t: {auto_limit: {count: , sum: {field: /n, max: 5}, per: 1h}}}";
    assert!(parse(half).unwrap_err().0.contains("has no value"));
}

#[test]
fn one_name_where_a_list_belongs_says_so() {
    let error = Policy::parse("actions: {t: {owners: dba}}", |_| Err(String::new())).unwrap_err().0;
    assert!(error.starts_with("expected a list such as [a, b] at line 1"), "{error}");
}
