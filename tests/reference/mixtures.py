"""The tables, and mixtures of logistics over an alphabet."""

from collections import namedtuple
from decimal import Decimal, localcontext

Component = namedtuple("Component", "weight mean slope")


def clip(value, low, high):
    return min(max(value, low), high)


def add_up(terms):
    """A sum in order. The built-in `sum` compensates for rounding from Python 3.12 on."""
    total = 0
    for term in terms:
        total = total + term
    return total


def exp_table():
    with localcontext(prec=80):
        ratio = int(2**128 * (Decimal(-1) / 256).exp())
    powers = [2**128]
    for _ in range(8192):
        powers.append(powers[-1] * ratio >> 128)
    return [power / 2**128 for power in powers]


def sigmoid_table():
    below = [E[4 * j] / (1 + E[4 * j]) for j in range(1536, 0, -1)]
    above = [1 / (1 + E[4 * j]) for j in range(1537)]
    return below + above + above[-1:]


E = exp_table()
S = sigmoid_table()


def exp(n):
    """About e to the power of n / 256."""
    value = E[min(abs(n), 8192)]
    return value if n <= 0 else 1 / value


def sigmoid(x):
    p = clip(x * 64 + 1536, 0, 3072)
    i = int(p)
    return S[i] + (p - i) * (S[i + 1] - S[i])


def make_mixture(logits, means, slopes):
    u = [exp(logit - max(logits)) for logit in logits]
    weights = [each * (1 / add_up(u)) for each in u]
    return [Component(*fields) for fields in zip(weights, means, slopes, strict=True)]


def edge(alphabet, i):
    if i == 0:
        return -1e30
    if i == len(alphabet):
        return 1e30
    return (alphabet[i - 1] + alphabet[i]) / 2


def cumulative(mixture, x):
    return add_up(weight * sigmoid((x - mean) * slope) for weight, mean, slope in mixture)
