"""What a page says, read from its HTML."""

import html
import re
import shlex


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())


def rows(page):
    return [words(row) for row in re.findall(r"<tr[ >].*?</tr>", page.text, re.S)]


def links(page):
    return [html.unescape(each) for each in re.findall(r'(?:href|src)="(/[^"#]*)', page.text)]


def link_to(page, text):
    """The address of the first link that says this."""
    found = re.findall(r'<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>', page.text, re.S)
    return next(html.unescape(address) for address, says in found if words(says) == text)


def names(page):
    return [words(name) for name in re.findall(r'<th scope="row"><a[^>]*>(.*?)</a>', page.text)]


def listed(client, **query):
    return names(client.get("/", params=query))


def transcript(page):
    return page.text.partition('id="transcript"')[2]


def offered(client, id):
    found = re.findall(
        r'class="label">([^<]*)</p><code id="command-\d+">(.*?)</code>',
        client.get(f"/event/{id}").text,
    )
    return {html.unescape(label): shlex.split(html.unescape(words)) for label, words in found}
