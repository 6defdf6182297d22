"""The rules that turn a gradient into a step, and whole runs of batch descent on a summary.

A descent's state is one array, with a row for each vector, padded with zeros to whole lanes.
"""

import math

import numpy as np

from truefit.kernels.compiled import helper, kernel, routine
from truefit.kernels.lanes import LANES, lane_sum, load, multiply_add, store, zeros

# MEAN is what a descent reports: the average of its positions, or without averaging the last.
POSITION, MEAN, VELOCITY, SQUARES, GRADIENT, PENALTY, ANCHOR, ANCHOR_GRADIENT = range(8)
WORK, TURN, STATE_ROWS = 8, 9, 10

# Entries of a rule. ADAM is 0 for other rules, and otherwise the size of 1 in the response's units.
# The mean takes in the steps from AVERAGE_FROM on, one in AVERAGE_EVERY, which is a power of two.
MOMENTUM, NESTEROV, ADAM, AVERAGE_FROM, AVERAGE_EVERY, STREAK, RULE_SIZE = range(7)

ADAM_DECAY, ADAM_EPSILON = 0.999, 1e-8
# A loss found from the anchor's has lost four digits by the time that it is this share of it.
_LEAST_SHARE = 1e-4


@helper
def look_ahead(streak: float) -> float:
    """Nesterov's momentum, after so many epochs without a restart."""
    return max(streak - 1.0, 0.0) / (streak + 2.0)


@routine
def take_step(state: np.ndarray, rule: np.ndarray, rate: float, step: int) -> None:
    """Move against state[GRADIENT]."""
    size, momentum = state.shape[1], rule[MOMENTUM]
    if rule[ADAM]:
        rate *= rule[ADAM] / (1.0 - momentum ** (step + 1.0))
        unbias = 1.0 / (1.0 - ADAM_DECAY ** (step + 1.0))
        for j in range(size):
            slope = state[GRADIENT, j]
            state[VELOCITY, j] = momentum * state[VELOCITY, j] + (1.0 - momentum) * slope
            state[SQUARES, j] = ADAM_DECAY * state[SQUARES, j] + (1 - ADAM_DECAY) * slope * slope
            spread = math.sqrt(state[SQUARES, j] * unbias) + ADAM_EPSILON * rule[ADAM]
            state[POSITION, j] -= rate * (state[VELOCITY, j] / spread)
        return
    for k in range(0, size, LANES):
        gradient = load(state, GRADIENT * size + k)
        move = multiply_add(load(state, VELOCITY * size + k), momentum, gradient)
        store(state, VELOCITY * size + k, move)
        if rule[NESTEROV]:
            move = multiply_add(move, momentum, gradient)
        store(
            state, POSITION * size + k, multiply_add(move, -rate, load(state, POSITION * size + k))
        )


@helper
def follow(state: np.ndarray, share: float) -> None:
    """Bring the mean up to date with a position that has this share of it."""
    size = state.shape[1]
    for k in range(0, size, LANES):
        rest = load(state, MEAN * size + k) * (1.0 - share)
        store(state, MEAN * size + k, multiply_add(load(state, POSITION * size + k), share, rest))


@routine
def _measure(hessian: np.ndarray, state: np.ndarray, row: int) -> float:
    """The loss at state[row] less that at the anchor. The gradient goes to state[GRADIENT]."""
    size, change = state.shape[1], 0.0
    for k in range(0, size, LANES):
        store(state, WORK * size + k, load(state, row * size + k) - load(state, ANCHOR * size + k))
    for j in range(len(hessian)):
        total = zeros(1)
        for k in range(0, size, LANES):
            total = multiply_add(load(hessian, j * size + k), load(state, WORK * size + k), total)
        state[GRADIENT, j] = state[ANCHOR_GRADIENT, j] + lane_sum(total)
        change += state[WORK, j] * (state[GRADIENT, j] + state[ANCHOR_GRADIENT, j])
    return change / 2


@helper
def _accelerate(hessian: np.ndarray, state: np.ndarray, rule: np.ndarray, rate: float) -> float:
    """A step of Nesterov's method, taken again without momentum if that would raise the loss.

    VELOCITY holds the last move and TURN what it did to the gradient, which is linear: so the
    gradient further along that move costs no product of its own. MEAN and SQUARES hold the
    position and gradient before the step.
    """
    count = len(hessian)
    for j in range(count):
        state[SQUARES, j] = state[GRADIENT, j]
    while True:
        momentum, rise = look_ahead(rule[STREAK]), 0.0
        for j in range(count):
            ahead = state[SQUARES, j] + momentum * state[TURN, j]
            state[VELOCITY, j] = momentum * state[VELOCITY, j] - rate * ahead
            state[POSITION, j] = state[MEAN, j] + state[VELOCITY, j]
        change = _measure(hessian, state, POSITION)
        for j in range(count):
            state[TURN, j] = state[GRADIENT, j] - state[SQUARES, j]
            rise += state[VELOCITY, j] * (state[GRADIENT, j] + state[SQUARES, j])
        if rise <= 0.0 or momentum == 0.0:
            break
        rule[STREAK] = 0.0
    rule[STREAK] += 1.0
    for j in range(count):
        state[MEAN, j] = state[POSITION, j]
    return change


@kernel
def batch_epochs(
    hessian: np.ndarray,
    state: np.ndarray,
    rule: np.ndarray,
    is_accelerated: bool,
    rates: np.ndarray,
    first: int,
    anchor_loss: float,
    goal: float,
    ceiling: float,
    losses: np.ndarray,
    trail: np.ndarray,
) -> int:
    """Take a step for each rate, noting the loss and (if `trail` has rows) the position.

    Returns the number taken: fewer if the loss leaves (goal, ceiling) or needs a nearer anchor.
    """
    floor, is_averaged = max(goal, _LEAST_SHARE * anchor_loss), rule[AVERAGE_FROM] < math.inf
    _measure(hessian, state, POSITION)
    for epoch in range(len(rates)):
        if is_accelerated:
            loss = anchor_loss + _accelerate(hessian, state, rule, rates[epoch])
        else:
            take_step(state, rule, rates[epoch], first + epoch)
            follow(state, 1.0 / (first + epoch + 1) if is_averaged else 1.0)
            loss = anchor_loss + _measure(hessian, state, MEAN)
            if is_averaged:
                _measure(hessian, state, POSITION)
        losses[epoch] = loss
        if len(trail):
            for j in range(trail.shape[1]):
                trail[epoch, j] = state[MEAN, j]
        if not (loss > floor or (anchor_loss == 0.0 and goal < 0.0)) or not loss < ceiling:
            return epoch + 1
    return len(rates)


@kernel
def lanczos(
    matrix: np.ndarray, vectors: np.ndarray, diagonal: np.ndarray, beside: np.ndarray
) -> int:
    """Reduce a symmetric matrix to a tridiagonal one, whose size is returned. `vectors` is the
    start and two rows of zeros."""
    now, before, product = vectors[0], vectors[1], vectors[2]
    size = len(now)
    for step in range(len(diagonal)):
        squares = 0.0
        for i in range(size):
            squares += now[i] * now[i]
        length = math.sqrt(squares)
        if step:
            beside[step - 1] = length
            if length < 1e-10:
                return step
        for i in range(size):
            now[i], product[i] = now[i] / length, -length * before[i]
        for i in range(size):
            for j in range(size):
                product[j] += matrix[i, j] * now[i]
        diagonal[step] = 0.0
        for i in range(size):
            diagonal[step] += product[i] * now[i]
        for i in range(size):
            before[i], now[i] = now[i], product[i] - diagonal[step] * now[i]
    return len(diagonal)
