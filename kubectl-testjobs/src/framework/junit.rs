//! A helper for reading XML attributes.

use quick_xml::XmlVersion;
use quick_xml::events::BytesStart;

/// An attribute's value, or an empty string if the attribute is absent or damaged.
pub(super) fn attribute(tag: &BytesStart<'_>, name: &str) -> String {
    let attribute = tag.try_get_attribute(name).ok().flatten();
    let value = attribute.and_then(|it| it.normalized_value(XmlVersion::Implicit1_0).ok());
    value.unwrap_or_default().into_owned()
}
