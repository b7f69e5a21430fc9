from collections.abc import Callable


def test_renamed(record_xml_attribute: Callable[[str, object], None]) -> None:
    record_xml_attribute("classname", "shop.cart")
