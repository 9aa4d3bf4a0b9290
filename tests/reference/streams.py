"""The rANS decoder."""

from bisect import bisect_right

from tests.reference.mixtures import cumulative, edge
from tests.reference.reader import Reader, require

P = 32


class Stream:
    def __init__(self, data):
        self.reader = Reader(data)
        self.state = 0

    def decode(self, mixture, alphabet):
        """The next value."""
        count = len(alphabet)
        if count == 1:
            return alphabet[0]

        def start(i):
            if i == 0:
                return 0
            if i == count:
                return 2**P
            return int(cumulative(mixture, edge(alphabet, i)) * (2**P - count)) + i

        while self.state < 2**48 and self.reader.left:
            self.state = 256 * self.state + self.reader.byte()
        point = self.state % 2**P
        i = bisect_right(range(count), point, key=start) - 1
        self.state = (start(i + 1) - start(i)) * (self.state >> P) + point - start(i)
        return alphabet[i]

    def finish(self):
        require(self.state == 0 and not self.reader.left, "a stream does not end as it should")
