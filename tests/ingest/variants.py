"""The ordinary ways in which the same log reaches us as different bytes."""

import codecs
import gzip
import json

import zstandard


def _zstd(data):
    return zstandard.ZstdCompressor().compress(data)


def _halves(compress):
    return lambda data: compress(data[: len(data) // 2]) + compress(data[len(data) // 2 :])


def _crlf(data):
    return data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


PACKAGING = {
    "renamed": lambda data: data,
    "gzip": gzip.compress,
    "gzip in two members": _halves(gzip.compress),
    "zstd": _zstd,
    "zstd in two frames": _halves(_zstd),
}

ENCODING = {
    "byte-order mark": lambda data: codecs.BOM_UTF8 + data,
    "CRLF": _crlf,
    "CR": lambda data: data.replace(b"\n", b"\r"),
    "UTF-16 from Windows": lambda data: _crlf(data).decode().encode("utf-16"),
    "UTF-16 big-endian": lambda data: codecs.BOM_UTF16_BE + data.decode().encode("utf-16-be"),
    "UTF-16 without a mark": lambda data: data.decode().encode("utf-16-le"),
    "gzipped UTF-16": lambda data: gzip.compress(data.decode().encode("utf-16")),
}


def json_values(data):
    """The top-level JSON values of a file; None if it is not JSON."""
    try:
        return [json.loads(data)]
    except ValueError:
        pass
    try:
        return [json.loads(line) for line in data.split(b"\n") if line.strip()]
    except ValueError:
        return None


def as_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values).encode()


def variants(data):
    """By name, other files that must give the same events as `data`."""
    made = {name: change(data) for name, change in PACKAGING.items()}
    if data.startswith(b"PK"):
        return made
    made |= {name: change(data) for name, change in ENCODING.items()}
    if (values := json_values(data)) is None:
        return made
    made["blank lines"] = b"\n \n" + data.replace(b"\n", b"\n\n") + b"\n\n"
    made["no last newline"] = data.rstrip()
    made["compact and escaped"] = as_lines(values)
    made["carriage returns alone"] = as_lines(values).replace(b"\n", b"\r")
    made["indented"] = "\n".join(json.dumps(value, indent=2) for value in values).encode()
    if len(values) == 1 and isinstance(values[0], list):
        made["JSON Lines for an array"] = as_lines(values[0])
    else:
        made["an array for JSON Lines"] = json.dumps(values).encode()
        made["an indented array"] = json.dumps(values, indent=1).encode()
    return made


def respelled(data, keys, change):
    """JSON with `change` applied to the value of each of these keys, at any depth."""

    def visit(value):
        if isinstance(value, dict):
            return {
                k: change(v) if k in keys and v is not None else visit(v) for k, v in value.items()
            }
        return [visit(item) for item in value] if isinstance(value, list) else value

    return as_lines(visit(json_values(data)))
