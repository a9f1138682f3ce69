"""Fails if an #include points against the order of layers that docs/architecture.md describes."""

import re
import sys
from pathlib import Path

# A file may include its own directory and those of later layers.
LAYERS = [
    ["tests"],
    ["runner"],
    ["sync/task"],
    ["sync/precheck", "sync/verify"],
    ["sync/destinations"],
    ["sync/pipeline"],
    ["sync/load", "sync/destination.hpp"],
    ["sync/capture"],
    ["sync/runtime"],
    ["connectors"],
    ["schema"],
]
CLIENT_LIBRARY = re.compile(r"mysql/|pqxx/|libpq|soci/")


def find_layer_index(path: str) -> int:
    for index, prefixes in enumerate(LAYERS):
        if any(path == prefix or path.startswith(prefix + "/") for prefix in prefixes):
            return index
    sys.exit(
        f"{path} belongs to no layer; add its directory to LAYERS in {sys.argv[0]}"
    )


def list_violations(path: str) -> list[str]:
    text = Path(path).read_text()
    violations = [
        f"{path} includes {header}, which is in a higher layer"
        for header in re.findall(r'^#include "(.+\.hpp)"', text, re.MULTILINE)
        if find_layer_index(header) < find_layer_index(path)
    ]
    if not path.startswith(("connectors/", "tests/")):
        violations += [
            f"{path} includes the client library header {header}, which only connectors/ may include"
            for header in re.findall(r"^#include <(.+)>", text, re.MULTILINE)
            if CLIENT_LIBRARY.match(header)
        ]
    return violations


if __name__ == "__main__":
    sys.exit(
        "\n".join(
            violation for path in sys.argv[1:] for violation in list_violations(path)
        )
        or None
    )
