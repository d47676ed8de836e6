"""Runs pysqlbridge, with the few system views and functions added that the privacy rules read.

The sample shop has no triggers, constraints or procedures, so the views are empty.
"""

from __future__ import annotations

import re
import zlib

from pysqlbridge import information_schema, predicate, server
from pysqlbridge.information_schema import Bit, Integer, NVarChar

NUMBER = Integer(4)
TEXT = NVarChar(4000)
TABLES = ["customers", "orders", "products"]


def checksum(*values: object) -> int:
    return zlib.crc32(repr(values).encode()) >> 1


def unknown(*_arguments: object) -> None:
    return None


def tokenize_without_collations(text: str) -> list[predicate.Token]:
    """pysqlbridge has one collation and cannot parse COLLATE, which the masks use."""
    return tokenize(re.sub(r" COLLATE \w+", "", text))


def object_id_anywhere(about: dict[str, object], name: object) -> object:
    """pysqlbridge knows its tables only in a SELECT, and the catalog's queries ask for an id in a DECLARE."""
    return object_id({"tables": TABLES} | about, name)


object_id = predicate._object_id
predicate._object_id = object_id_anywhere
tokenize = predicate.tokenize
predicate.tokenize = tokenize_without_collations
predicate.FUNCTIONS["CHECKSUM"] = checksum
predicate.FUNCTION_KINDS["CHECKSUM"] = int
for name in ["COLUMNPROPERTY", "OBJECT_DEFINITION", "OBJECT_NAME", "OBJECT_SCHEMA_NAME", "OBJECTPROPERTY"]:
    predicate.FUNCTIONS[name] = unknown

information_schema.OTHER_SYS_VIEWS |= {
    "triggers": [
        ("object_id", NUMBER),
        ("parent_id", NUMBER),
        ("parent_class", NUMBER),
        ("is_disabled", Bit()),
    ],
    "check_constraints": [
        ("parent_object_id", NUMBER),
        ("parent_column_id", NUMBER),
        ("name", TEXT),
        ("definition", TEXT),
        ("is_system_named", Bit()),
        ("is_disabled", Bit()),
        ("is_not_trusted", Bit()),
        ("is_not_for_replication", Bit()),
    ],
    "all_parameters": [
        ("object_id", NUMBER),
        ("parameter_id", NUMBER),
        ("name", TEXT),
        ("is_output", Bit()),
        ("is_readonly", Bit()),
        ("system_type_id", NUMBER),
        ("user_type_id", NUMBER),
        ("max_length", NUMBER),
        ("precision", NUMBER),
        ("scale", NUMBER),
    ],
}

server.main()
