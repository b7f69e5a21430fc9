//! Reads the `JUnit` XML that pytest writes.

use std::time::Duration;

use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};

use super::Status;
use super::output::{Output, seconds};

/// A `testcase` element. A test can have several, such as one more for a failed teardown.
pub(super) struct Case {
    /// Its `classname` and `name`.
    pub address: (String, String),
    pub status: Status,
    pub duration: Option<Duration>,
    pub output: Output,
}

/// The cases of a `testsuite` element, or `None` unless it is whole and well-formed.
pub(super) fn cases(xml: &str) -> Option<Vec<Case>> {
    let mut reader = quick_xml::Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let mut cases = Vec::new();
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) if tag.name().as_ref() == b"testcase" => cases.push(Case {
                address: (attribute(&tag, "classname"), attribute(&tag, "name")),
                status: Status::Passed,
                duration: seconds(&attribute(&tag, "time")),
                output: Output::default(),
            }),
            Event::Start(tag) => {
                let status = match tag.name().as_ref() {
                    b"failure" | b"error" => Status::Failed,
                    b"skipped" => Status::Skipped,
                    b"testsuite" | b"properties" | b"property" | b"system-out" | b"system-err" => {
                        continue;
                    }
                    // A line of stderr landed in the tag, which may have been a failure.
                    _ => return None,
                };
                let case = cases.last_mut()?;
                if case.status != Status::Failed {
                    case.status = status;
                    case.output.set_message(&attribute(&tag, "message"));
                }
                let text = reader.read_text(tag.name()).ok()?;
                case.output.push(&quick_xml::escape::unescape(&text.decode().ok()?).ok()?);
            }
            Event::End(tag) if tag.name().as_ref() == b"testsuite" => return Some(cases),
            Event::Eof => return None,
            _ => {}
        }
    }
}

/// An attribute's value, which is empty if it is absent or damaged.
pub(super) fn attribute(tag: &BytesStart<'_>, name: &str) -> String {
    let attribute = tag.try_get_attribute(name).ok().flatten();
    let value = attribute.and_then(|it| it.normalized_value(XmlVersion::Implicit1_0).ok());
    value.unwrap_or_default().into_owned()
}
