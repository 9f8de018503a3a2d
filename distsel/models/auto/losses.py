"""What the trees minimise. Outputs are arrays of outputs × rows, on the scale of the link."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from ...stats.serialising import Serialisable
from .binned import Binned

NORMAL_QUARTILE = 0.6745
HUBER_BEND = 2.5  # in robust standard deviations of the target; normal noise seldom passes it
WILD = 8  # likewise; normal noise never does
LARGEST_COUNT = 100

Derivatives = tuple[np.ndarray, np.ndarray]  # the gradient and the curvature


@dataclass(frozen=True)
class Loss(Serialisable):
    name: ClassVar[str]
    log_link: ClassVar[bool] = True

    def target(self, data: Binned) -> np.ndarray:
        """The target as the other methods take it: outputs × rows."""
        raise NotImplementedError

    def start(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The best constant for each output."""
        return np.log(np.average(y, axis=1, weights=weight) + 1e-9)

    def derivatives(self, y: np.ndarray, outputs: np.ndarray, data: Binned) -> Derivatives:
        raise NotImplementedError

    def by_row(self, y: np.ndarray, outputs: np.ndarray, data: Binned) -> np.ndarray:
        """Half the deviance, which is 0 for a perfect prediction."""
        raise NotImplementedError

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        """A number for each row, or rows × classes of probabilities."""
        raise NotImplementedError

    def strata(self, data: Binned) -> np.ndarray | None:
        """The kinds of row that a sample should hold enough of. None if it must hold whole queries."""
        return np.zeros(len(data), np.int64)


@dataclass(frozen=True)
class Logistic(Loss):
    name = "log"

    def target(self, data: Binned) -> np.ndarray:
        return data.y.astype(np.float32)[None]

    def start(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return special.logit(np.average(y, axis=1, weights=weight).clip(1e-6, 1 - 1e-6))

    def derivatives(self, y: np.ndarray, outputs: np.ndarray, data: Binned) -> Derivatives:
        chances = 0.5 + 0.5 * np.tanh(0.5 * outputs)
        return chances - y, chances * (1 - chances)

    def by_row(self, y: np.ndarray, outputs: np.ndarray, data: Binned) -> np.ndarray:
        return np.logaddexp(0, outputs[0] * (1 - 2 * y[0]))

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        return special.expit(np.array([-1.0, 1.0]) * outputs.T)

    def strata(self, data: Binned) -> np.ndarray:
        return data.y.astype(np.int64)


@dataclass(frozen=True)
class Softmax(Loss):
    name = "log"

    classes: np.ndarray  # the values of the target

    def target(self, data: Binned) -> np.ndarray:
        return (data.y == self.classes[:, None]).astype(np.float32)

    def derivatives(self, y: np.ndarray, outputs: np.ndarray, data: Binned) -> Derivatives:
        chances = np.exp(outputs - outputs.max(axis=0))
        chances /= chances.sum(axis=0)
        return chances - y, chances * (1 - chances)

    def by_row(self, y: np.ndarray, outputs: np.ndarray, data: Binned) -> np.ndarray:
        return -(y * special.log_softmax(outputs, axis=0)).sum(axis=0)

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        return special.softmax(outputs.T.astype(float), axis=1)

    def strata(self, data: Binned) -> np.ndarray:
        return np.searchsorted(self.classes, data.y).clip(max=len(self.classes) - 1)


@dataclass(frozen=True)
class Pairwise(Loss):
    """The logistic loss of pairs from one query that differ in relevance (RankNet). What the two share cancels."""

    name = "log"

    def target(self, data: Binned) -> np.ndarray:
        return data.y.astype(np.float32)[None]

    def start(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return np.zeros(1)

    def derivatives(self, y: np.ndarray, outputs: np.ndarray, data: Binned) -> Derivatives:
        gradient, curvature = np.zeros((2, len(data)), outputs.dtype)
        for rivals in data.rivals:
            signs = np.sign(y[0] - y[0].take(rivals))
            wrong = 0.5 - 0.5 * np.tanh(0.5 * signs * (outputs[0] - outputs[0].take(rivals)))
            slopes, bends = -signs * wrong, np.abs(signs) * wrong * (1 - wrong)
            gradient += slopes
            gradient[rivals] -= slopes
            curvature += bends
            curvature[rivals] += bends
        return gradient[None], curvature[None]

    def by_row(self, y: np.ndarray, outputs: np.ndarray, data: Binned) -> np.ndarray:
        signs = np.sign(y - y[0].take(data.rivals))
        return (np.abs(signs) * np.logaddexp(0, signs * (outputs[0].take(data.rivals) - outputs))).sum(axis=0)

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[0].astype(float)

    def strata(self, data: Binned) -> None:
        return None


@dataclass(frozen=True)
class Squared(Loss):
    name = "squared"
    log_link = False

    centre: float
    scale: float

    def target(self, data: Binned) -> np.ndarray:
        return ((data.y - self.centre) / self.scale).astype(np.float32)[None]

    def start(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return np.average(y, axis=1, weights=weight)

    def derivatives(self, y: np.ndarray, outputs: np.ndarray, data: Binned) -> Derivatives:
        return outputs - y, np.ones_like(y)

    def by_row(self, y: np.ndarray, outputs: np.ndarray, data: Binned) -> np.ndarray:
        return (outputs[0] - y[0]) ** 2 / 2

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * outputs[0].astype(float)


@dataclass(frozen=True)
class Huber(Squared):
    name = "huber"

    cap: float  # so that a wild value does not swell the total, against which gains are measured

    def target(self, data: Binned) -> np.ndarray:
        return ((data.y - self.centre) / self.scale).clip(-self.cap, self.cap).astype(np.float32)[None]

    def start(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        start = np.zeros(1)
        for _ in range(5):
            start += np.average((y - start).clip(-HUBER_BEND, HUBER_BEND), axis=1, weights=weight)
        return start

    def derivatives(self, y: np.ndarray, outputs: np.ndarray, data: Binned) -> Derivatives:
        return (outputs - y).clip(-HUBER_BEND, HUBER_BEND), np.ones_like(y)

    def by_row(self, y: np.ndarray, outputs: np.ndarray, data: Binned) -> np.ndarray:
        return special.huber(HUBER_BEND, outputs[0] - y[0])


@dataclass(frozen=True)
class Poisson(Loss):
    name = "poisson"

    scale: float
    cap: float  # the gradient grows with the target, so one wild value could outweigh all the others

    def target(self, data: Binned) -> np.ndarray:
        return (data.y.clip(0, self.cap) / self.scale).astype(np.float32)[None]

    def derivatives(self, y: np.ndarray, outputs: np.ndarray, data: Binned) -> Derivatives:
        means = np.exp(outputs)
        return means - y, means

    def by_row(self, y: np.ndarray, outputs: np.ndarray, data: Binned) -> np.ndarray:
        return special.kl_div(y[0], np.exp(outputs[0]))

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        return self.scale * np.exp(outputs[0].astype(float))

    def strata(self, data: Binned) -> np.ndarray:
        return (data.y > 0).astype(np.int64)


@dataclass(frozen=True)
class Tweedie(Poisson):
    """With a variance in proportion to the mean to the power of 1.5."""

    name = "tweedie"

    def derivatives(self, y: np.ndarray, outputs: np.ndarray, data: Binned) -> Derivatives:
        roots = np.exp(0.5 * outputs)
        return roots - y / roots, roots

    def by_row(self, y: np.ndarray, outputs: np.ndarray, data: Binned) -> np.ndarray:
        roots = np.exp(0.5 * outputs[0])
        return 2 * (np.sqrt(y[0]) - roots) ** 2 / roots


def _quantile(values: np.ndarray, share: float) -> float:
    """Of the rows, whatever their weights. It is never the largest of several values."""
    return float(np.quantile(values, share, method="lower"))


def _suiting(y: np.ndarray, distances: np.ndarray, lowest: float) -> str:
    """By quantiles, which no wild value moves."""
    low, median, high = (_quantile(y, share) for share in (0.02, 0.5, 0.98))
    if lowest >= 0:
        counts = (y == np.round(y)).all() and low <= 1 and _quantile(y[y > 0], 0.98) <= LARGEST_COUNT
        if counts and high - median >= 1.4 * (median - low):
            return "poisson"
        if high - median >= 6 * (median - low) and low <= median / 2:  # as in a lognormal with a sigma of 0.9
            return "tweedie"
    return "huber" if distances.max() > WILD else "squared"


def loss_of_number(data: Binned, name: str | None, lowest: float) -> Loss:
    """The named loss, or else one that follows from the target's shape. `lowest` is the target's least value."""
    y = data.y
    median = _quantile(y, 0.5)
    distances = np.abs(y[y != median] - median)
    spread = _quantile(distances, 0.5) / NORMAL_QUARTILE
    name = name or _suiting(y, distances / spread, lowest)
    if name == "squared":
        return Squared(median, max(spread, distances.max() / 1e6))  # so that squares fit in 32 bits
    if name == "huber":
        return Huber(median, spread, max(WILD, 2 * _quantile(distances, 0.99) / spread))
    cap = 2 * _quantile(y[y > 0], 0.99)
    kind = Poisson if name == "poisson" else Tweedie
    return kind(float(np.average(np.minimum(y, cap), weights=data.weight)), cap)


def loss_of_classes(classes: np.ndarray) -> Loss:
    return Logistic() if np.array_equal(classes, [0, 1]) else Softmax(classes)
