"""Where things are. Names go in queries, since a browser would resolve the `..` in a path."""

from urllib.parse import urlencode

from tracestore.web.content import Picture


class Links:
    """Addresses in the viewer. A report has its own, and None for what it does not hold."""

    def to(self, path: str, /, **query: object) -> str:
        given = {name: value for name, value in query.items() if value not in (None, "")}
        return f"{path}{'?' * bool(given)}{urlencode(given, errors='replace')}"

    def branch(self, name: str) -> str | None:
        return self.to("/branch", name=name)

    def step(self, name: str, step: int) -> str | None:
        return f"{self.to('/branch', name=name, step=step)}#step-{step}"

    def diff(self, a: str, b: str) -> str | None:
        return self.to("/diff", a=a, b=b)

    def event(self, id: str) -> str | None:
        return self.to(f"/event/{id}")

    def reference(self, ref: str) -> str | None:
        return self.to("/go", ref=ref)

    def picture(self, id: str, picture: Picture) -> str:
        return self.to(f"/event/{id}/picture/{picture.index}")
