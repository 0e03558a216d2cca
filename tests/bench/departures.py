"""Judges, by the machine code, each sample in which perf's chain is not a prefix of ours.

    departures.py [-v] PERFS_SCRIPT OUR_SCRIPT

Both files are output of `perf script -F tid,time,ip,dso`, for x86-64 programs without JIT code.
This prints one count for each of VERDICTS, as cells of a Markdown row; -v lists the places on
stderr. It uses binutils alone, and nothing of either unwinder.
"""
import bisect
import collections
import enum
import functools
import os
import re
import subprocess
import sys

VERDICTS = ("ours is shorter", "ours is impossible", "perf's is impossible",
            "only ours is direct", "undecided")
DATA = ("([stack])", "([heap])", "(//anon)")


class Reach(enum.IntEnum):
    """Whether the instruction before a return address leads to a given function."""
    NO = 0
    MAYBE = 1  # Through a pointer.
    YES = 2


def _output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


class Binary:
    def __init__(self, path):
        self.path = path
        self.segments = [[int(field, 16) for field in row] for row in re.findall(
            r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ ..E", _output("readelf", "-lW", path))]
        self.functions = sorted((int(start, 16), int(end, 16)) for start, end in re.findall(
            r"pc=(\w+)\.\.(\w+)", _output("readelf", "-wN", "-wf", path)))
        self.exports = collections.defaultdict(list)
        for address, kind, name in re.findall(r"(?m)^(\w+) (\w) ([^@\n]+)",
                                              _output("nm", "-D", "--defined-only", path)):
            self.exports[name].append((int(address, 16), kind == "i"))

    def address(self, offset):
        """0 if the offset is not in code."""
        return next((address + offset - start for start, address, size in self.segments
                     if start <= offset < start + size), 0)

    def function(self, address):
        index = bisect.bisect(self.functions, (address, float("inf"))) - 1
        return self.functions[index] if index >= 0 and address < self.functions[index][1] else None

    @functools.cache
    def code(self, function):
        """Each instruction's text, by the address of its last byte."""
        listing = _output("objdump", "-dw", f"--start-address={function[0]}",
                          f"--stop-address={function[1]}", self.path)
        return {int(address, 16) + len(octets.split()) - 1: text for address, octets, text in
                re.findall(r"(?m)^ *(\w+):\t([^\t]+)\t(?:bnd |notrack |addr32 )?(.*)", listing)}


_binary = functools.cache(Binary)


def _place(frame):
    offset, path = re.fullmatch(r"(\w+) \((.*)\)", frame).groups()
    if not os.path.isfile(path):
        return None, 0
    return _binary(path), _binary(path).address(int(offset, 16))


def _follow(binary, branch, goal, seen):
    """Follows a call or a jump, and then tail calls, looking for goal: a binary and a function."""
    if imported := re.search(r"<([^@>*]+)@(plt|@?[A-Z]\w*[\w.]*)>", branch):
        if imported[2] == "plt" or "*" in branch:
            # The dynamic linker may be binding it, or another library may pass the call on.
            targets = goal[0].exports[imported[1]]
            return max((Reach.MAYBE if is_ifunc else _enter(goal[0], address, goal, seen)
                        for address, is_ifunc in targets), default=Reach.MAYBE)
    if "*" in branch:
        return Reach.MAYBE
    return _enter(binary, int(branch.split()[1], 16), goal, seen)


def _enter(binary, address, goal, seen):
    function = binary.function(address)
    if function is None:
        return Reach.MAYBE
    if (binary, function) == goal:
        return Reach.YES
    if (binary, function) in seen:
        return Reach.NO
    seen.add((binary, function))
    return max((_follow(binary, text, goal, seen) for text in binary.code(function).values()
                if text.startswith("j")), default=Reach.NO)


@functools.cache
def reach(caller, callee):
    binary, address = _place(caller)
    if not address:
        return Reach.NO if binary or caller.endswith(DATA) else Reach.MAYBE
    # Without CFI there is no known start to decode from, so each length of a call is tried.
    known = binary.function(address)
    spans = [known] if known else [(address + 1 - size, address + 1) for size in (5, 2, 3, 4, 6, 7)]
    texts = (binary.code(span).get(address, "") for span in spans)
    call = next((text for text in texts if text.startswith("call")), None)
    if call is None:
        return Reach.NO
    binary_called, address_called = _place(callee)
    function_called = binary_called and binary_called.function(address_called)
    if not function_called:
        return Reach.MAYBE
    return _follow(binary, call, (binary_called, function_called), set())


def judge(perfs, ours, at):
    """`at` is the first frame at which the chains differ."""
    if at == len(ours):
        return "ours is shorter"
    if at == 0:
        return "undecided"
    # Where perf leaves out frames that we have, each of those is judged.
    rejoins = ours.index(perfs[at], at) if perfs[at] in ours[at:] else at
    links = [reach(ours[index], ours[index - 1]) for index in range(at, rejoins + 1)]
    if Reach.NO in links:
        return "ours is impossible"
    perfs_link = reach(perfs[at], perfs[at - 1])
    if perfs_link == Reach.NO:
        return "perf's is impossible"
    if Reach.YES in (links[0], links[-1]) and perfs_link == Reach.MAYBE:
        return "only ours is direct"
    return "undecided"


def _chains(path):
    with open(path, encoding="utf-8", errors="replace") as script:
        return script.read().split("\n\n")


def _user_frames(sample):
    lines = (line.strip() for line in sample.strip("\n").split("\n")[1:])
    return [line for line in lines if not re.match(r"ffff\w{12} |.*\(\[unknown\]\)$", line)]


def main(arguments):
    places = collections.Counter()
    for perfs_text, our_text in zip(_chains(arguments[-2]), _chains(arguments[-1]), strict=True):
        if our_text.startswith(perfs_text):
            continue
        perfs, ours = _user_frames(perfs_text), _user_frames(our_text)
        at = next((index for index, frame in enumerate(perfs) if [frame] != ours[index:index + 1]),
                  None)
        if at is not None:
            places[judge(perfs, ours, at), *perfs[max(at - 1, 0):at + 1], *ours[at:at + 1]] += 1
    if "-v" in arguments:
        for place, count in places.most_common():
            print(count, *place, sep="\t", file=sys.stderr)
    print(*(sum(count for place, count in places.items() if place[0] == verdict)
            for verdict in VERDICTS), sep=" | ")


if __name__ == "__main__":
    main(sys.argv[1:])
