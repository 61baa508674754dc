import random

import pytest

from tests.query.building import call, rows
from tests.support import on, run_of
from tracestore import StoreError
from tracestore.query import search, search_index

pytestmark = pytest.mark.both_databases

TEXTS = [
    'raise ValueError("no such file: a_b.txt")',
    "NOT this OR that* -x ^y 100% NEAR(a b) it's c:\\dir & !d | (e)",
    "Straße in ZÜRICH",
    "文件不存在请检查路径然后再试一次文件不存在",
    "a\0b and half \ud83d an emoji",
    "key=" + "0123456789abcdef" * 8,
]


@pytest.fixture
def indexed(store, monkeypatch):
    monkeypatch.setattr(search, "SCANNED", 0)
    monkeypatch.setattr(search_index, "_SEGMENT_BYTES", 2000)
    monkeypatch.setattr(search, "_FIRST_PAGE", 1)
    said = [{"kind": "observation", "content": text} for text in TEXTS]
    store.append(run_of("r", 1) + on("r", *said, call("c", "write", code='print("hi")\nexit')))
    return store


def test_any_piece_of_text_is_found_literally(indexed):
    chance = random.Random(0)
    pieces = [
        text[(low := chance.randrange(len(text))) : low + chance.randint(2, 30)]
        for text in TEXTS * 8
    ]
    for piece in [
        *TEXTS,
        *pieces,
        "STRASSE",
        "error",
        "such a file",
        "that OR this",
        "%",
        "_",
        '"',
    ]:
        if piece != piece.strip():
            continue
        wanted = [n + 5 for n, text in enumerate(TEXTS) if piece.casefold() in text.casefold()]
        found = indexed.search(piece, kind="observation")["ref"].to_pylist()
        assert [ref for ref in found if ref != "r@e4"] == [f"r@e{n}" for n in wanted], piece
    assert rows(indexed.search('print("hi")\nexit'), "kind") == [("call",)]
    ((id, ref, snippet),) = rows(indexed.search("zürich"), "id ref snippet")
    assert (indexed.resolve(ref), snippet) == (id, TEXTS[2])


@pytest.mark.parametrize("scanned", [0, 500])
def test_text_is_found_as_people_copy_it(indexed, monkeypatch, scanned):
    monkeypatch.setattr(search, "SCANNED", scanned)
    result = "\x1b[01;31m\x1b[KFAILED\x1b[0m test_sum: off\r\n    by one"
    spelt = {"kind": "call", "call_id": "d", "tool": "sh", "args": '{"cmd": "cd x\\nmake all"}'}
    indexed.append(on("r", {"kind": "observation", "content": result}, spelt))
    for copied in "FAILED test_sum", "off by one", "off\nby", "test_sum ", " by one ", result:
        assert rows(indexed.search(copied), "kind") == [("observation",)], copied
    assert rows(indexed.search("cd x make all"), "kind") == [("call",)]
    for absent in "test_su ", " ailed", "offby", "31m":
        assert not indexed.search(absent).num_rows, absent


def test_json_is_found_however_it_is_spaced(indexed):
    indexed.append(on("r", call("j", "book", seats=[{"row": 7, "to": "X"}, {"row": 8}])))
    for copied in '{"row": 7, "to": "X"},\n{"row": 8}', '[\n  {\n    "row": 7', '"row": 8\n  }':
        assert rows(indexed.search(copied), "kind") == [("call",)], copied


def test_the_index_narrows_and_catches_up(indexed, monkeypatch):
    assert indexed.search("ValueError").num_rows == 1
    with indexed.eventlog.database.transaction() as transaction:
        [found] = search_index.candidates(transaction, "lueErr")
        assert len(found) == 3  # And two long words.
    indexed.append(on("r", {"kind": "observation", "content": "a late ValueError"}))
    assert indexed.search("ValueError").num_rows == 2
    assert indexed.search("ValueError", limit=1).num_rows == 1
    assert indexed.search("ValueError", limit=2**64).num_rows == 2
    assert indexed.search("ValueError", as_of=12).num_rows == 1
    assert indexed.search("ValueError", where="steps > 1").num_rows == 0
    indexed.erase("r")
    assert indexed.search("ValueError").num_rows == 1
    indexed.append(on("r", {"kind": "observation", "content": "a last ValueError"}))

    def refuse(**options):
        raise StoreError("read-only")

    monkeypatch.setattr(indexed.eventlog, "locked", refuse)
    assert indexed.search("ValueError").num_rows == 2


def test_an_index_of_many_segments_misses_nothing(store, monkeypatch):
    monkeypatch.setattr(search, "SCANNED", 0)
    monkeypatch.setattr(search_index, "_EVENTS_IN_SEGMENT", 16)
    monkeypatch.setattr(search_index, "_SEGMENT_BYTES", 300)
    chance = random.Random(0)
    stem = "abcdefgh" * 6
    words = [stem[: chance.randrange(48)] + chance.choice("xyZé") for _ in range(300)]
    texts = [chance.choice(" \n_").join(chance.sample(words, chance.randrange(14))) for _ in words]
    events = [
        chance.choice([call("c", text), call("c", code=text), {"kind": "action", "content": text}])
        for text in texts[:90]
    ]
    store.append(on("r", {"kind": "run", "task": "-"}, *events))
    for text in filter(None, texts[:40]):
        piece = text[(low := chance.randrange(len(text))) : low + chance.randint(6, 60)]
        wanted = {f"r@e{n + 1}" for n in range(90) if piece.casefold() in texts[n].casefold()}
        assert wanted <= set(store.search(piece)["ref"].to_pylist()), piece
