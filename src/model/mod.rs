//! What a proposal is and what may happen to it. Nothing here does I/O; time is a parameter.

pub mod action;
pub mod attestation;
pub mod audit;
pub mod checkpoint;
pub mod checks;
pub mod delivery;
pub mod detail;
pub mod digest;
pub mod edit;
pub mod entry;
pub mod history;
pub mod json;
pub mod kind;
pub mod latency;
pub mod lifecycle;
pub mod mirrored;
pub mod policy;
pub mod proposal;
pub mod receipt;
pub mod secrets;
mod shape;
pub mod submission;
pub mod team;
pub mod time;
pub mod vault;
pub mod view;

pub use crate::analysis::clip;

pub const PROGRAM: &str = concat!("yeanay ", env!("CARGO_PKG_VERSION"));

/// Input that cannot be accepted. The message names the place and the fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Matches a keyword as people type it: any letter case, with `-` or a space for `_`.
pub fn keyword<T: Copy>(text: &str, all: &[T], name: fn(T) -> &'static str) -> Result<T, Invalid> {
    let wanted = text.trim().to_ascii_lowercase().replace(['-', ' '], "_");
    let found = all.iter().copied().find(|&word| name(word) == wanted);
    found.ok_or_else(|| {
        let names: Vec<_> = all.iter().copied().map(name).collect();
        Invalid(format!("{text:?} is not one of {}", names.join(", ")))
    })
}

/// Declares an enum whose variants each have one name in files, arguments and output.
macro_rules! keywords {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(try_from = "String")]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $word,)+ }
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "enum": [$($word),+]})
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::model::Invalid;

            fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
                $crate::model::keyword(text, Self::ALL, Self::name)
            }
        }

        impl TryFrom<String> for $name {
            type Error = $crate::model::Invalid;

            fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use keywords;

/// Serialises a type through its `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($name:ident, $expected:literal) => {
        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "description": $expected})
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> std::result::Result<Self, D::Error> {
                struct Text;
                impl serde::de::Visitor<'_> for Text {
                    type Value = $name;

                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str($expected)
                    }

                    fn visit_str<E: serde::de::Error>(self, text: &str) -> std::result::Result<$name, E> {
                        text.parse().map_err(E::custom)
                    }
                }
                input.deserialize_str(Text)
            }
        }
    };
}
pub(crate) use serde_as_text;
