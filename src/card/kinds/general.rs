//! The card for any other action. Its params are all shown as ones that no kind knows.

use super::Reading;
use crate::card::text::{count, name};
use crate::card::values::inline;
use crate::model::action::{Action, id_text};
use crate::model::clip;
use crate::model::kind::Kind;

pub struct General<'a>(pub &'a Action);

impl Reading for General<'_> {
    fn kind(&self) -> Kind {
        Kind::General
    }

    fn effect(&self) -> String {
        let call = format!("Call {}", self.0.type_name());
        let params = self.0.params().as_object().into_iter().flatten();
        let scalars = params.filter(|(_, value)| !value.is_object() && !value.is_array()).take(4);
        let scalars: Vec<_> = scalars
            .map(|(key, value)| format!("{} {}", name(key), clip(&inline(Some(value)).string, 40)))
            .collect();
        match self.0.ids() {
            [] if scalars.is_empty() => call,
            [] => format!("{call} with {}", scalars.join(", ")),
            [id] => format!("{call} on {}", name(&id_text(id))),
            ids => format!("{call} on {}", count(ids.len(), "target")),
        }
    }
}
