//! The OpenAPI document, written from the routes as they are mounted.

use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Value, json};

use crate::model::action::items;
use crate::queue::api::{Problem, Route};

type Describe = fn(&mut SchemaGenerator) -> Schema;

pub struct Document {
    paths: Value,
    generator: SchemaGenerator,
}

impl Default for Document {
    fn default() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        Self { paths: json!({}), generator: settings.into_generator() }
    }
}

impl Document {
    pub fn describe(
        &mut self,
        route: Route,
        call: Option<Describe>,
        reply: Describe,
        media_type: &str,
    ) {
        let call =
            call.map(|describe| describe(&mut self.generator).to_value()).unwrap_or_default();
        let id =
            json!({"name": "id", "in": "path", "required": true, "schema": {"type": "string"}});
        let fields =
            call["properties"].as_object().filter(|_| route.method == "GET").into_iter().flatten();
        let in_query = fields.map(|(name, schema)| {
            json!({"name": name, "in": "query", "required": items(&call["required"]).contains(&json!(name)), "schema": schema})
        });
        let problem = self.generator.subschema_for::<Problem>();
        let mut operation = json!({
            "summary": route.summary.trim(),
            "x-roles": route.roles,
            "security": if route.roles.is_empty() { json!([]) } else { json!([{"token": []}]) },
            "parameters": route.path.contains("{id}").then_some(id).into_iter().chain(in_query).collect::<Vec<_>>(),
            "responses": {
                "200": {"description": "Done", "content": {media_type: {"schema": reply(&mut self.generator)}}},
                "default": {"description": "Not done", "content": {"application/json": {"schema": problem}}},
            },
        });
        if route.method == "POST" {
            operation["requestBody"] = json!({"content": {"application/json": {"schema": call}}});
        }
        self.paths[route.path][route.method.to_ascii_lowercase()] = operation;
    }

    pub fn finish(mut self) -> Value {
        let description = "Routes under /v1/console, and /v1/batches, serve yeanay's own client and may change with it.";
        json!({
            "openapi": "3.1.0",
            "info": {"title": "yeanay", "version": env!("CARGO_PKG_VERSION"), "description": description},
            "paths": self.paths,
            "components": {
                "schemas": self.generator.take_definitions(true),
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        })
    }
}
