"""Builds the items of a report's content tree, each with its children."""

from highdicom import sr
from pydicom import Dataset
from pydicom.sr.coding import Code

CONTAINS, PROPERTY, MODIFIER = "CONTAINS", "HAS PROPERTIES", "HAS CONCEPT MOD"
CONTEXT, INFERRED = "HAS ACQ CONTEXT", "INFERRED FROM"


def code(relationship: str, name: Code, value: Code, *children: Dataset) -> Dataset:
    return with_children(sr.CodeContentItem(_plain(name), _plain(value), relationship), *children)


def container(relationship: str, name: Code, *children: Dataset) -> Dataset:
    item = sr.ContainerContentItem(_plain(name), is_content_continuous=False, relationship_type=relationship)
    return with_children(item, *children)


def number(relationship: str, name: Code, value: float, unit: Code, *children: Dataset) -> Dataset:
    return with_children(sr.NumContentItem(name, value, unit, relationship_type=relationship), *children)


def text(relationship: str, name: Code, value: str) -> Dataset:
    return sr.TextContentItem(name, value, relationship)


def by_reference(relationship: str, place: list[int]) -> Dataset:
    """Points to another item of the tree. highdicom has no such item."""
    item = Dataset()
    item.RelationshipType, item.ReferencedContentItemIdentifier = relationship, place
    return item


def with_children(item: Dataset, *children: Dataset) -> Dataset:
    if children:
        item.add_new("ContentSequence", "SQ", list(children))
    return item


def _plain(concept: Code) -> Code:
    """Some of pydicom's meanings hold a zero-width space, which most character sets turn into a question mark."""
    return concept._replace(meaning=concept.meaning.replace("\u200b", ""))
