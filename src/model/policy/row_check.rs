//! Rows that parse, and could not do what they say.

use super::condition::Condition;
use super::file::Rules;
use super::schema;
use crate::model::action;
use crate::model::kind::Kind;

pub(super) fn check_row(name: &str, rules: &Rules) -> Result<(), String> {
    let built_in = Kind::of_type(name);
    let kind = rules.card.unwrap_or(built_in);
    if !action::is_type_name(name.strip_suffix(".*").unwrap_or(name)) {
        return Err(
            "a type is 1 to 128 ASCII letters, digits and . _ - : /, and may end in .*".into()
        );
    }
    if name.ends_with('*') && rules.card.is_some() {
        return Err(
            "a row that ends in .* covers types with different params; remove `card`".into()
        );
    }
    if built_in != Kind::General && kind != built_in {
        return Err("a built-in type keeps its own card; remove `card`".into());
    }
    if rules.commands.is_some() && kind != Kind::Shell {
        return Err("`commands` needs `card: shell.exec`".into());
    }
    if rules.auto_limit.as_ref().is_some_and(|limit| limit.count.is_none() && limit.sum.is_none()) {
        return Err("`auto_limit` needs `count` or `sum`".into());
    }
    if rules
        .auto_limit
        .as_ref()
        .and_then(|limit| limit.sum.as_ref())
        .is_some_and(|sum| !sum.max.is_finite())
    {
        return Err("`auto_limit.sum.max` must be a finite number".into());
    }
    if let Some(schema) =
        rules.schema.as_ref().filter(|schema| schema.json["additionalProperties"] == false)
    {
        let tested = rules.conditions().filter_map(Condition::pointer);
        let mut pointers =
            rules.editable.iter().flatten().chain(tested).map(|pointer| pointer.0.as_str());
        let is_allowed = |pointer: &str| {
            pointer
                .split('/')
                .nth(1)
                .is_some_and(|param| schema::at(&schema.json, &format!("/{param}")).is_some())
        };
        if let Some(pointer) = pointers.find(|pointer| !is_allowed(pointer)) {
            return Err(format!(
                "{pointer} is not a param that the schema allows; mend its spelling"
            ));
        }
    }
    let is_secret = |param: &&&str| {
        let property = rules
            .schema
            .as_ref()
            .and_then(|schema| Some((&schema.json, schema.json["properties"].get(**param)?)));
        property.is_some_and(|(root, property)| schema::is_write_only(root, &[property]))
    };
    match kind.executed_params().iter().find(is_secret) {
        Some(param) => {
            Err(format!("{param} is what runs, so a reviewer must see it; remove `writeOnly`"))
        }
        None => Ok(()),
    }
}
