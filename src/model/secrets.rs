//! Replaces secrets by keyed digests, so that an action can be stored, shown and compared
//! without them.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use super::digest::Digest;
use super::json::any_node;
use super::kind::Kind;
use super::policy::schema;
use crate::analysis::plan::secrets::Masker;
use crate::analysis::secret_names;

/// The key of the object that stands in for a secret. Proposers may not use it.
pub const MASK: &str = "$masked";

/// Beside [`MASK`] when only part of a string is secret: the string with [`HIDDEN`] in its place.
const SHOWN: &str = "shown";
const HIDDEN: &str = "(masked)";

/// Without the key, a digest of a short password could be reversed by guessing.
#[derive(Clone)]
pub struct MaskKey(pub [u8; 32]);

impl MaskKey {
    /// Equal secrets give equal masks, so a card can still say whether one changed.
    pub fn mask(&self, secret: &mut Value) {
        if is_mask(secret) || secret.is_null() {
            return;
        }
        // HMAC pads its key with zeros to the block size; doing so here makes it infallible.
        let mut key = [0; 64];
        key[..32].copy_from_slice(&self.0);
        let mac = Hmac::<Sha256>::new(&key.into()).chain_update(Digest::of_json(secret).0);
        *secret = json!({ MASK: format!("hmac-sha256:{}", const_hex::encode(mac.finalize().into_bytes())) });
    }

    fn mask_showing(&self, secret: &mut Value, shown: String) {
        self.mask(secret);
        secret[SHOWN] = shown.into();
    }
}

pub fn is_mask(value: &Value) -> bool {
    value.get(MASK).is_some()
}

pub fn holds_mask(value: &Value) -> bool {
    any_node(value, &mut is_mask)
}

/// Puts back the secrets of an executor's own copy. No edit can move a mask, so the places agree.
pub fn unmask(masked: &mut Value, original: &Value) {
    match masked {
        _ if is_mask(masked) => *masked = original.clone(),
        Value::Object(fields) => {
            // A masked default has no original, and policy will fill it in again.
            fields.retain(|key, field| !is_mask(field) || original.get(key).is_some());
            fields.iter_mut().for_each(|(key, field)| unmask(field, &original[key]));
        }
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(index, item)| unmask(item, &original[index]))
        }
        _ => {}
    }
}

/// Masks what policy's schema marks `writeOnly` and what the built-in rules know to be secret.
pub fn mask_params(params: &mut Value, kind: Kind, schema: Option<&Value>, key: &MaskKey) {
    let Value::Object(fields) = params else { return };
    for (name, value) in
        fields.iter_mut().filter(|(name, _)| !kind.executed_params().contains(&name.as_str()))
    {
        if let Some(root) = schema {
            mask_write_only(value, root, &schema::children(root, &[root], name), key);
        }
        if name.eq_ignore_ascii_case("headers") {
            mask_headers(value, key);
        } else if kind != Kind::Terraform {
            mask_by_name(name, value, key);
        }
    }
    match (kind, fields.get_mut(if kind == Kind::Http { "url" } else { "plan" })) {
        (Kind::Http, Some(url)) => mask_url(url, key),
        (Kind::Terraform, Some(plan)) if plan.is_object() => {
            Masker { mask: &|secret| key.mask(secret), is_mask }.apply(plan)
        }
        // It will be refused, and a refused proposal is stored too.
        (Kind::Terraform, Some(not_a_plan)) => key.mask(not_a_plan),
        _ => {}
    }
}

/// A URL with credentials before its host or in its query becomes a mask that keeps the rest readable.
fn mask_url(value: &mut Value, key: &MaskKey) {
    let Some(text) = value.as_str() else { return };
    // Done on the text, not a parsed URL, so that everything else stays exactly as it was written.
    let (address, query) = text.split_at(text.find('?').unwrap_or(text.len()));
    let mut shown = address.to_owned();
    // A user name by itself is often a token.
    if let Some((scheme, rest)) = address.split_once("://")
        && let Some((user_info, _)) =
            rest.split(['/', '\\', '#']).next().and_then(|authority| authority.rsplit_once('@'))
    {
        shown = format!("{scheme}://{HIDDEN}{}", &rest[user_info.len()..]);
    }
    let ends_pair = |c: char| "?&;#".contains(c) || c.is_whitespace();
    for part in query.split_inclusive(ends_pair) {
        let pair = part.trim_end_matches(ends_pair);
        match pair.split_once('=') {
            Some((name, secret)) if is_credential_parameter(name, secret) => {
                shown.extend([name, "=", HIDDEN, &part[pair.len()..]])
            }
            _ => shown.push_str(part),
        }
    }
    if shown != text {
        key.mask_showing(value, shown);
    }
}

fn is_credential_parameter(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    // `key` as often names the object to act on, so it counts only if it looks generated.
    let generated = value.len() >= 20
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    secret_names::of_request_part(&name)
        || name == "sig"
        || name.ends_with("signature")
        || (name == "key" && generated)
}

/// A string, or the readable part of one that held a secret.
pub fn readable(value: &Value) -> Option<&str> {
    value.as_str().or_else(|| value[SHOWN].as_str().filter(|_| is_mask(value)))
}

fn mask_write_only(value: &mut Value, root: &Value, schemas: &[&Value], key: &MaskKey) {
    if schemas.is_empty() {
        return;
    }
    if schema::is_write_only(root, schemas) {
        return key.mask(value);
    }
    let descend = |name: &str, child| {
        mask_write_only(child, root, &schema::children(root, schemas, name), key)
    };
    match value {
        Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| descend(name, field)),
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(index, item)| descend(&index.to_string(), item))
        }
        _ => {}
    }
}

/// Headers come as an object, or as pairs, `{name, value}` objects or `Name: value` lines.
fn mask_headers(headers: &mut Value, key: &MaskKey) {
    let names_secret = |name: Option<&Value>| {
        name.and_then(Value::as_str).is_some_and(secret_names::of_request_part)
    };
    match headers {
        _ if is_mask(headers) => {}
        Value::String(lines)
            if lines
                .lines()
                .filter_map(|line| line.split_once(':'))
                .any(|(name, _)| secret_names::of_request_part(name)) =>
        {
            key.mask(headers);
        }
        Value::Array(pair) if pair.len() == 2 && names_secret(pair.first()) => {
            mask_header_value(&mut pair[1], key)
        }
        Value::Array(list) => list.iter_mut().for_each(|header| mask_headers(header, key)),
        Value::Object(fields) => {
            let is_entry = ["name", "key"].iter().any(|field| names_secret(fields.get(*field)));
            let secrets = fields.iter_mut().filter(|(name, _)| {
                secret_names::of_request_part(name) || (is_entry && *name == "value")
            });
            secrets.for_each(|(_, value)| mask_header_value(value, key));
        }
        _ => {}
    }
}

/// What follows a line break would be sent as further headers, so it stays in sight.
fn mask_header_value(value: &mut Value, key: &MaskKey) {
    match value
        .as_str()
        .and_then(|text| Some(format!("{HIDDEN}{}", &text[text.find(['\r', '\n'])?..])))
    {
        Some(shown) => key.mask_showing(value, shown),
        None => key.mask(value),
    }
}

/// These stay in sight: `true` under `require_password`, and a script under `bin/reset-password`.
fn mask_by_name(name: &str, value: &mut Value, key: &MaskKey) {
    let is_secret = |text: &str| {
        let is_a_choice =
            ["", "true", "false", "yes", "no"].iter().any(|word| word.eq_ignore_ascii_case(text));
        let is_a_script = text.trim().contains(|c| c == '\n' || c == ' ' && name.contains('/'));
        let is_a_key = name.to_ascii_lowercase().ends_with("key");
        secret_names::of_param(name) && !is_a_choice && (is_a_key || !is_a_script)
    };
    match value {
        _ if is_mask(value) => {}
        Value::String(text) if is_secret(text) => key.mask(value),
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, field)| mask_by_name(name, field, key))
        }
        Value::Array(items) => items.iter_mut().for_each(|item| mask_by_name("", item, key)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(mut params: Value, kind: Kind, schema: Option<Value>) -> Value {
        mask_params(&mut params, kind, schema.as_ref(), &MaskKey([7; 32]));
        params
    }

    #[test]
    fn credential_headers_are_masked_in_every_layout() {
        for headers in [
            json!([{"Authorization": "SECRET", "Accept": "open"}, {"key": "Cookie", "value": "SECRET"}]),
            json!({"X-Token": "SECRET\r\nX-Added: open"}),
            json!({"X-Secret-Key": "SECRET", "X-Passphrase": "SECRET", "Accept": "open"}),
            json!({"AUTHORIZATION": "SECRET", "X-Api-Key": "SECRET", "Idempotency-Key": "open"}),
            json!([["Cookie", "SECRET"], {"name": "private-token", "value": "SECRET"}, "Authorization: SECRET", "Accept: open"]),
        ] {
            let text = masked(json!({"headers": headers}), Kind::General, None).to_string();
            assert!(!text.contains("SECRET") && text.contains("open"), "{text}");
        }
    }

    #[test]
    fn params_that_can_only_be_secrets_are_masked_at_any_depth() {
        let secret = json!({"dbPassword": "SECRET", "Admin Password": "SECRET", "/db/password": "SECRET", "privateKey": "a\nSECRET", "body": {"apps": [{"client_secret": "SECRET", "API-KEY": "SECRET"}]}});
        assert!(!masked(secret, Kind::General, None).to_string().contains("SECRET"));
        let open = json!({"token": "USDC", "secret": "prod/db", "require_password": "False", "password_hint": "x", "bin/reset-password": "rm x", "get-password": "set -e\nrm x"});
        assert_eq!(masked(open.clone(), Kind::General, None), open);
    }

    #[test]
    fn a_url_loses_only_its_secrets() {
        let shown = |url: &str| {
            readable(&masked(json!({"url": url}), Kind::Http, None)["url"]).unwrap().to_owned()
        };
        assert_eq!(
            shown("https://app:SECRET@host:8/a@b?x=1&API_KEY=SECRET"),
            "https://(masked)@host:8/a@b?x=1&API_KEY=(masked)"
        );
        assert_eq!(
            shown(
                "https://SECRET@h/?token=SECRET;op=purge&X-Amz-Signature=SECRET&key=a.txt&key=SECRETSECRETSECRETSECRET"
            ),
            "https://(masked)@h/?token=(masked);op=purge&X-Amz-Signature=(masked)&key=a.txt&key=(masked)"
        );
        assert_eq!(
            masked(json!({"url": "https://host:8/a:b@c?x"}), Kind::Http, None)["url"],
            "https://host:8/a:b@c?x"
        );
    }

    #[test]
    fn write_only_is_found_through_references_and_alternatives() {
        let schema = json!({
            "$defs": {"secret": {"type": "string", "writeOnly": true}},
            "allOf": [{"properties": {"users": {"items": {"properties": {"pin": {"$ref": "#/$defs/secret"}}}}}}],
            "properties": {"env": {"additionalProperties": {"anyOf": [{"writeOnly": true}]}}},
            "patternProperties": {"^key_": {"writeOnly": true}},
        });
        let params = json!({"users": [{"name": "open", "pin": "SECRET"}], "env": {"A": "SECRET"}, "key_1": "SECRET"});
        let params = masked(params, Kind::General, Some(schema));
        assert!(!params.to_string().contains("SECRET"), "{params}");
        assert_eq!(params["users"][0]["name"], "open");
        assert_eq!(params["env"]["A"], params["key_1"]);
    }

    #[test]
    fn text_that_would_be_executed_is_never_masked() {
        let schema = json!({"additionalProperties": {"writeOnly": true}});
        let params =
            masked(json!({"command": "rm x", "stdin": "SECRET"}), Kind::Shell, Some(schema));
        assert_eq!(params["command"], "rm x");
        assert!(is_mask(&params["stdin"]));
    }
}
