"""The HTTP side of the scripted model."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.scripted import anthropic, chat, responses, schemas
from tests.scripted.exchange import Raw, Refused, Say, Seen

KEY = "sk-made-up-for-the-scripted-model"
_APIS = {"/v1/chat/completions": chat, "/v1/responses": responses, "/v1/messages": anthropic}


class ScriptedModel:
    """Listens on loopback while it is open. It answers from `queue`, and then from `script`."""

    def __init__(self, script=lambda seen: "ok"):
        self.script, self.queue, self.key = script, [], KEY
        self.requests, self.refused = [], []
        self.rules = []
        """Each is shown a request before the API's own rules, and may answer it with a `Raw`."""
        self.edits = []
        """Each is shown a request and may change its reply, or each event of its stream."""
        self.fields = set()
        """The fields that a request may have beyond its API's."""
        self.stored, self.closed = {}, threading.Event()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.root = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.root}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def env(self):
        addresses = {"OPENAI_BASE_URL": self.url, "ANTHROPIC_BASE_URL": self.root}
        return addresses | dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], self.key or KEY)

    def answer(self, api, seen):
        self.requests.append(seen)
        for rule in self.rules:
            if answer := rule(seen):
                return answer
        try:
            self._check(api, seen)
        except Refused as refused:
            self.refused.append(refused.message)
            return Raw(refused.status, api.error(refused))
        try:
            answer = self.queue.pop(0)
        except IndexError:
            answer = self.script(seen)
        return Say(answer) if isinstance(answer, str) else answer

    def _check(self, api, seen):
        key = seen.headers.get("authorization", "").removeprefix("Bearer ")
        if api is anthropic:
            key = seen.headers.get("x-api-key") or key
        if self.key and key != self.key:
            raise api.bad_key(key)
        if api is anthropic and "anthropic-version" not in seen.headers:
            raise Refused("anthropic-version: header is required")
        unknown = seen.body.keys() - set(api.FIELDS.split()) - self.fields
        if unknown and not (api is anthropic and seen.headers.get("anthropic-beta")):
            raise api.unknown_field(min(unknown))
        api.check(seen.body)
        schemas.check(api.NAME, seen.body)
        seen.turns = api.read(seen.body, self.stored)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # Tests hang up on purpose.
            super().handle()

    def do_GET(self):
        problem = f"Invalid URL ({self.command} {self.path})"
        self._send(Raw(404, chat.error(Refused(problem))))

    def do_POST(self):
        model, path = self.server.model, self.path.partition("?")[0]
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if path.endswith("/v1/messages/count_tokens"):
            return self._send(Raw(200, {"input_tokens": len(data) // 4}))
        if not (api := next((a for end, a in _APIS.items() if path.endswith(end)), None)):
            return self.do_GET()
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(api.NAME, self.path, headers, json.loads(data))
        answer = model.answer(api, seen)
        if isinstance(answer, Raw):
            return self._send(answer)
        whole = api.reply(answer, seen, model.stored)
        payloads = list(api.stream(whole, seen)) if seen.body.get("stream") else [whole]
        for edit in model.edits:
            for payload in payloads:
                if isinstance(payload, dict):
                    edit(seen, payload)
        if not seen.body.get("stream"):
            return self._send(Raw(200, whole))
        if answer.break_after is not None:
            payloads[answer.break_after :] = [api.broken(payloads[: answer.break_after])]
        return self._stream(payloads, answer.between)

    def _send(self, raw):
        if raw.status is None:
            self.close_connection = self.server.model.closed.wait()
        elif isinstance(raw.body, list) and raw.status == 200:
            self._stream(raw.body)
        else:
            data = (raw.body if isinstance(raw.body, str) else json.dumps(raw.body)).encode()
            headers = {"Content-Type": "application/json", "Content-Length": len(data)}
            if raw.status >= 429:  # The SDKs obey this, so that a retry takes no time.
                headers["Retry-After-Ms"] = 1
            self._begin(raw.status, headers | raw.headers)
            self.wfile.write(data)

    def _stream(self, events, between=None):
        self._begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for number, event in enumerate(events):
            if between:
                between(number)
            text = f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"
            if isinstance(event, dict) and "type" in event:
                text = f"event: {event['type']}\n{text}"
            self.wfile.write(b"%x\r\n%s\r\n" % (len(text.encode()), text.encode()))
        self.wfile.write(b"0\r\n\r\n")

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *details):
        pass
