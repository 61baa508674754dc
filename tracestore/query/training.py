"""Training data from whole branches: conversations to imitate, and won runs against lost ones."""

from collections.abc import Iterator, Sequence

from tracestore.errors import warn
from tracestore.log.resolve import require_branch
from tracestore.query.bisection import probe_names
from tracestore.query.divergences import contests, path_of, shared_length
from tracestore.query.labels import Wanted, having_labels
from tracestore.query.select import conditions
from tracestore.query.snapshot import Snapshot
from tracestore.replay.templates import template_messages, template_tools, until_last_reply
from tracestore.schema.kinds import Json
from tracestore.schema.references import owner_of
from tracestore.text import and_more, counted

_CAVEATS = {
    "silent": "left out {}, in which the model never replies: {}.",
    "erased": "left out {} with erased content: {}.",
    "failed": 'the export has {} that failed: {}. To leave them out, pass --where "success".',
    "toolless": "the log defines no tools for {} with calls, so `tools` is empty there: {}.",
    "unasked": "the prompt is only the system message for {}, since the user opens the won run "
    "in other words: {}. Some templates refuse such a prompt.",
    "unshared": "left out {} with no won run of the same prompt and tools to pair with: {}.",
}


class _Conversations:
    """Reads branches for training, and tells at the end what was wrong with any."""

    def __init__(self, snapshot: Snapshot, steering: bool) -> None:
        self._snapshot, self._steering = snapshot, steering
        self.caveats: dict[str, list[str]] = {name: [] for name in _CAVEATS}

    def read(self, branch: str) -> Json | None:
        path = path_of(self._snapshot, branch)
        path = [event for event in path if self._steering or event["kind"] != "steering"]
        if any("body" in event.get("erased", ()) for event in path):
            self.caveats["erased"].append(branch)
            return None
        if not (messages := until_last_reply(template_messages(path))):
            self.caveats["silent"].append(branch)
            return None
        tools = template_tools(path[0])
        if not tools and any("tool_calls" in message for message in messages):
            self.caveats["toolless"].append(branch)
        return {"messages": messages, "tools": tools}

    def conclude(self) -> None:
        for name, branches in self.caveats.items():
            if branches:
                warn(_CAVEATS[name].format(counted(len(branches), "branch"), and_more(branches)))


def sft(
    snapshot: Snapshot,
    named: Sequence[str],
    where: str | None,
    labels: Wanted | None,
    steering: bool,
) -> Iterator[Json]:
    wanted = {require_branch(snapshot.reader, name).name for name in named}
    condition = conditions(where, having_labels(snapshot, labels))
    columns = ["branch", "task", "score", "success"]
    conversations, probes = _Conversations(snapshot, steering), probe_names(snapshot)
    for row in snapshot.records(
        snapshot.select("branches", condition, columns=columns, order="branch")
    ):
        branch = row["branch"]
        is_probe = owner_of(branch) in probes  # Its linked runs go with it.
        if (branch in wanted if named else not is_probe) and (record := conversations.read(branch)):
            if (success := row.pop("success")) is not None and not success and not named:
                conversations.caveats["failed"].append(branch)
            yield record | row
    conversations.conclude()


def preferences_across_runs(
    snapshot: Snapshot, where: str | None, steering: bool
) -> Iterator[Json]:
    """Each lost run against the won run of its task that starts with the most of its messages."""
    conversations = _Conversations(snapshot, steering)
    for contest in contests(snapshot, where):
        names = sorted({run["branch"] for lost, won in contest for run in (lost, *won)})
        read = {name: record for name in names if (record := conversations.read(name))}
        for lost, rivals in contest:
            if lost["branch"] not in read:
                continue
            pairs = [
                pair
                | {"chosen_branch": won["branch"], "chosen_score": won["score"]}
                | {"rejected_branch": lost["branch"], "rejected_score": lost["score"]}
                for won in rivals
                if won["branch"] in read
                and (pair := _pair(read[won["branch"]], read[lost["branch"]]))
            ]
            if not pairs:
                conversations.caveats["unshared"].append(lost["branch"])
                continue
            best = max(pairs, key=lambda pair: len(pair["prompt"]))
            if best["prompt"][-1]["role"] == "system":
                conversations.caveats["unasked"].append(lost["branch"])
            yield best | {"task": lost["task"]}
    conversations.conclude()


def _pair(won: Json, lost: Json) -> Json | None:
    chosen, rejected = won["messages"], lost["messages"]
    # Each side keeps at least its last reply, even if one run is the start of the other.
    shared = shared_length(chosen[:-1], rejected[:-1])
    # A trainer takes a prompt to end where the model is about to reply.
    replies = [
        n for n in range(shared + 1) if chosen[n]["role"] == rejected[n]["role"] == "assistant"
    ]
    shared = max(replies, default=shared)
    if not shared or chosen == rejected or won["tools"] != lost["tools"]:
        return None
    return {
        "prompt": chosen[:shared],
        "chosen": chosen[shared:],
        "rejected": rejected[shared:],
        "tools": won["tools"],
    }
