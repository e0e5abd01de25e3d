//! An argument that is one of a few words, which help and completions then list.

use std::ffi::OsStr;

use clap::builder::{PossibleValue, TypedValueParser};

use crate::model::keyword;

/// The choices and their names. Unlike clap's own, it takes every spelling that a file may use.
#[derive(Clone, Copy)]
pub struct OneOf<T: 'static>(pub &'static [T], pub fn(T) -> &'static str);

impl<T: Copy + Send + Sync> TypedValueParser for OneOf<T> {
    type Value = T;

    fn parse_ref(
        &self,
        command: &clap::Command,
        argument: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<T, clap::Error> {
        let Self(all, name) = *self;
        (move |text: &str| keyword(text, all, name)).parse_ref(command, argument, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.0.iter().copied().map(self.1).map(PossibleValue::new)))
    }
}
