"""Agents on a pool of servers, whose ports, and so whose shares, differ from run to run."""

from collections import defaultdict
from itertools import count, groupby

from hstar.upstream.pool import bid
from tests.support.agent import Agent


def agents(number, urls, **fields):
    """Agents whose sessions belong to each of the servers in turn."""
    team, sessions = [], map(str, count())
    for index in range(number):
        home = urls[index % len(urls)]
        session = next(each for each in sessions if max(urls, key=lambda url: bid(url, each)) == home)
        team.append(Agent(f"Mend export number {index}.", headers={"x-session-id": session}, **fields))
    return team


def homes(rows):
    """The servers that each conversation went to, in order."""
    visited = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.time):
        visited[row.conversation].append(row.upstream.partition("@")[2])
    return {name: [url for url, _ in groupby(urls)] for name, urls in visited.items()}
