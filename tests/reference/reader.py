"""Reading the fields that docs/formats.md defines."""


def require(condition, problem):
    if not condition:
        raise ValueError(problem)


class Reader:
    """A position in a string of bytes."""

    def __init__(self, data):
        self.data = data
        self.at = 0

    @property
    def left(self):
        return len(self.data) - self.at

    def take(self, count):
        require(count <= self.left, "the data ends early")
        self.at += count
        return self.data[self.at - count : self.at]

    def rest(self):
        return self.take(self.left)

    def byte(self):
        return self.take(1)[0]

    def word(self):
        return int.from_bytes(self.take(4), "little")

    def varint(self):
        byte = self.byte()
        return byte if byte < 128 else byte - 128 + 128 * self.varint()

    def counted(self):
        """The bytes that follow a varint of their length."""
        return self.take(self.varint())
