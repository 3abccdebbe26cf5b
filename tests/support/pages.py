"""The parts of report.html, as text."""

import html
import re


def cover_of(page):
    """The first page's markup."""
    return re.split(r'<section id="(?!outcome|standings)', page.partition('<div id="cover">')[2])[0]


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def statuses_in(markup):
    """Each row of the tables of groups, as its group and its status."""
    row = r'<tr class="\w+">\s*<td class="words">([^<]*)</td>.*?<td class="words verdict">([^<]*)</td>'
    return [tuple(map(html.unescape, found)) for found in re.findall(row, markup, re.DOTALL)]
