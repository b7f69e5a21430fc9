//! The output formats of `-o`.

use std::io::{self, Write};

use serde::Serialize;

use crate::model::API_VERSION;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Output {
    Json,
    Yaml,
    /// A line of JSON for each event or item
    Ndjson,
    /// The table with more columns
    Wide,
    /// Only names
    Name,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct List<'a, T> {
    api_version: &'a str,
    kind: &'a str,
    items: Vec<T>,
}

impl Output {
    pub fn is_structured(self) -> bool {
        matches!(self, Self::Json | Self::Yaml | Self::Ndjson)
    }

    pub fn write(self, out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
        match self {
            Self::Yaml => {
                return out.write_all(
                    serde_saphyr::to_string(value).map_err(io::Error::other)?.as_bytes(),
                );
            }
            Self::Ndjson => serde_json::to_writer(&mut *out, value)?,
            _ => serde_json::to_writer_pretty(&mut *out, value)?,
        }
        out.write_all(b"\n")
    }

    pub fn write_list<T: Serialize>(
        self,
        out: &mut dyn Write,
        kind: &str,
        items: impl IntoIterator<Item = T>,
    ) -> io::Result<()> {
        match self {
            Self::Ndjson => items.into_iter().try_for_each(|item| self.write(out, &item)),
            _ => self.write(
                out,
                &List { api_version: API_VERSION, kind, items: items.into_iter().collect() },
            ),
        }
    }
}
