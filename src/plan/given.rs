//! A key's `given` and `text`, which come from the chart's values. No message here may quote either.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use zeroize::Zeroizing;

use super::{loader::Loader, syntax, unset::is_placeholder};
use crate::{failure::Result, input::Place};

#[derive(Clone, Default, PartialEq)]
pub enum Given {
    /// The key has no `given`, or an empty one.
    #[default]
    Nothing,
    Value(Zeroizing<Vec<u8>>),
    /// The value is in a file that only a Job's pod has.
    Unknown,
}

/// The entry is kept as raw JSON until its form is known.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct GivenEntry(Value);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GivenFile {
    file: PathBuf,
}

impl GivenEntry {
    /// Reads a key's `text`, which has the same two forms.
    pub fn read_text(self, loader: &Loader, place: &Place) -> Result<String> {
        let file = match self.0 {
            Value::String(text) => return Ok(text),
            Value::Object(_) => syntax::typed::<GivenFile>(&self.0, place)?.file,
            _ => return Err(place.fail("`text` is text, or {file: PATH}", "quote the value")),
        };
        let missing =
            || place.fail("the Secret that has this text is missing", "render or upgrade the whole release again");
        let bytes = loader.bytes(&file, place)?.ok_or_else(missing)?;
        String::from_utf8(bytes).map_err(|_| place.fail("its file is not UTF-8 text", "save that file as UTF-8"))
    }

    pub fn read(self, loader: &Loader, place: &Place) -> Result<Given> {
        let bytes = match self.0 {
            Value::String(text) if is_placeholder(&text) => {
                let cause = "this holds what Helm prints for a value that is not set";
                return Err(place.fail(cause, r#"pipe the value through `default ""`"#));
            }
            Value::String(text) => Some(text.into_bytes()),
            Value::Object(_) => loader.bytes(&syntax::typed::<GivenFile>(&self.0, place)?.file, place)?,
            _ => return Err(place.fail("`given` is text, or {file: PATH}", "quote the value")),
        };
        Ok(match bytes {
            None => Given::Unknown,
            Some(bytes) if bytes.is_empty() => Given::Nothing,
            Some(bytes) => Given::Value(bytes.into()),
        })
    }
}
