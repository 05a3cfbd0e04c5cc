"""Input for a word count on HDFS, and the check of its output."""

import collections
import random
import uuid

from tests.support.hdfs import Hdfs

_VOCABULARY = [f"{stem}{number}" for stem in ("warp", "weft", "žakár", "綜絖") for number in range(500)]


class Words:
    """`source` holds a file for each map task. A job is to write to `target`."""

    def __init__(self, hdfs: Hdfs, files: int, lines: int = 5000, owner: str | None = None) -> None:
        home = f"/words/{uuid.uuid4()}"
        self.source, self.target = f"{home}/in", f"{home}/out"
        self._hdfs = hdfs
        self._counts: collections.Counter[str] = collections.Counter()
        hdfs.mkdir(home, owner=owner)
        for number in range(files):
            dice = random.Random(number)
            text = "".join(" ".join(dice.choices(_VOCABULARY, k=10)) + "\n" for _ in range(lines))
            self._counts.update(text.split())
            hdfs.put(f"{self.source}/{number}.txt", text.encode())

    def check(self, parts: int) -> None:
        """Each word stands once, with its count, in one of that many files."""
        marker, *names = self._hdfs.names(self.target)
        assert (marker, len(names)) == ("_SUCCESS", parts), names
        text = b"".join(self._hdfs.get(f"{self.target}/{name}") for name in names).decode()
        assert sorted(text.splitlines()) == sorted(f"{word}\t{n}" for word, n in self._counts.items())
