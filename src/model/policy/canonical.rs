//! The form in which an action is stored and digested: defaults filled in, and secrets masked.

use serde_json::Value;

use super::Policy;
use crate::model::Invalid;
use crate::model::action::{self, Action};
use crate::model::edit::{self, FieldError};
use crate::model::kind::Kind;
use crate::model::secrets::{self, MaskKey};

#[derive(Debug)]
pub struct Canonical {
    pub action: Action,
    pub defaulted: Vec<String>,
    /// What the schema said before masking; afterwards a secret can no longer be validated.
    pub violation: Option<FieldError>,
}

impl Policy {
    /// Fills in defaults and masks secrets. Entry and redeem both come through here.
    pub fn canonical(&self, action: Action, key: &MaskKey) -> Result<Canonical, Invalid> {
        self.store_as(action, key, false)
    }

    /// As [`Policy::canonical`] with no defaults filled in, since the backend would not use them.
    pub fn canonical_mirrored(&self, action: Action, key: &MaskKey) -> Result<Canonical, Invalid> {
        self.store_as(action, key, true)
    }

    fn store_as(
        &self,
        action: Action,
        key: &MaskKey,
        mirrored: bool,
    ) -> Result<Canonical, Invalid> {
        if secrets::holds_mask(action.json()) {
            return Err(Invalid(format!(
                "the key {} is reserved for masked secrets; send the real value",
                secrets::MASK
            )));
        }
        let (rules, kind) = (self.rules(action.type_name()), self.kind(action.type_name()));
        if kind == Kind::Records {
            action::check_target_count(
                "action.params.records",
                kind.target_count(action.params()),
            )?;
        }
        let mut json = action.into_json();
        let params = &mut json["params"];
        let schema = rules.schema.as_ref();
        let defaulted = schema
            .filter(|_| !mirrored)
            .map(|schema| schema.fill_defaults(params, &rules.require))
            .unwrap_or_default();
        let violation = schema.and_then(|schema| schema.check(params).err());
        secrets::mask_params(params, kind, schema.map(|schema| &schema.json), key);
        if let Some(Value::Object(plan)) =
            params.get_mut("plan").filter(|_| mirrored && kind == Kind::Terraform)
        {
            // A service can hold secrets here that the plan does not mark. Masking has read them first.
            for part in ["variables", "prior_state", "planned_values", "configuration"] {
                plan.remove(part);
            }
        }
        Ok(Canonical { action: json.try_into()?, defaulted, violation })
    }

    /// The first param of an edited action that the schema refuses, or that is now a bare secret.
    pub fn check_edit(
        &self,
        action: &Action,
        key: &MaskKey,
        mirrored: bool,
    ) -> Result<(), FieldError> {
        let schema = self.rules(action.type_name()).schema.as_ref();
        let mut masked = action.params().clone();
        secrets::mask_params(
            &mut masked,
            self.kind(action.type_name()),
            schema.map(|schema| &schema.json),
            key,
        );
        if let Some(change) = edit::differences(action.params(), &masked).first() {
            return Err(FieldError::new(
                &change.pointer,
                "is a secret, so it cannot be set by an edit",
            ));
        }
        let Some(schema) = schema else { return Ok(()) };
        if let Some(pointer) = schema.fill_defaults(&mut masked, &[]).first().filter(|_| !mirrored)
        {
            return Err(FieldError::new(pointer, "has a default, so it must be given a value"));
        }
        schema.check(action.params())
    }
}
