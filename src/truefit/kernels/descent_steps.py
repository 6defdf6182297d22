"""The rules that turn a gradient into a step, and whole runs of batch descent on the moments."""

import math
from typing import NamedTuple

import numpy as np

from truefit.kernels.compiled import helper, kernel
from truefit.kernels.lanes import LANES, lane_sum, load, multiply_add, store, zeros

ADAM_DECAY, ADAM_EPSILON = 0.999, 1e-8
NEVER = 2**62  # as the number of a step
# A loss found from the anchor's has lost four digits by the time that it is this share of it.
LEAST_SHARE = 1e-4


class State(NamedTuple):
    """The vectors of a descent, each padded with zeros to whole lanes."""

    position: np.ndarray
    mean: np.ndarray  # what is reported: the average of the positions, or else the last
    velocity: np.ndarray
    squares: np.ndarray  # Adam's running mean of the squared gradient
    gradient: np.ndarray
    gradient_change: np.ndarray  # in the last step of accelerated batch descent
    penalty: np.ndarray  # the ridge's curvature
    anchor: np.ndarray  # a position whose loss and gradient are known exactly
    anchor_gradient: np.ndarray
    work: np.ndarray


class Rule(NamedTuple):
    momentum: float
    nesterov: bool
    adam_unit: float  # the size of 1 in the response's units, or 0 if the rule is not Adam
    average_from: int  # the first step that the mean takes in
    average_every: int  # a power of two


@helper
def nesterov_momentum(since_restart: int) -> float:
    return max(since_restart - 1.0, 0.0) / (since_restart + 2.0)


@helper
def take_step(state: State, rule: Rule, rate: float, step: int) -> None:
    """Move against state.gradient."""
    size, momentum = len(state.position), rule.momentum
    if rule.adam_unit:
        rate *= rule.adam_unit / (1.0 - momentum ** (step + 1.0))
        unbias = 1.0 / (1.0 - ADAM_DECAY ** (step + 1.0))
        for j in range(size):
            slope = state.gradient[j]
            state.velocity[j] = momentum * state.velocity[j] + (1.0 - momentum) * slope
            state.squares[j] = ADAM_DECAY * state.squares[j] + (1 - ADAM_DECAY) * slope * slope
            spread = math.sqrt(state.squares[j] * unbias) + ADAM_EPSILON * rule.adam_unit
            state.position[j] -= rate * (state.velocity[j] / spread)
        return
    for k in range(0, size, LANES):
        gradient = load(state.gradient, k)
        move = multiply_add(load(state.velocity, k), momentum, gradient)
        store(state.velocity, k, move)
        if rule.nesterov:
            move = multiply_add(move, momentum, gradient)
        store(state.position, k, multiply_add(move, -rate, load(state.position, k)))


@helper
def update_mean(state: State, share: float) -> None:
    """Take in a position that has this share of the mean."""
    for k in range(0, len(state.mean), LANES):
        rest = load(state.mean, k) * (1.0 - share)
        store(state.mean, k, multiply_add(load(state.position, k), share, rest))


@helper
def _measure(hessian: np.ndarray, state: State, position: np.ndarray) -> float:
    """The loss at a position less that at the anchor. The gradient goes to state.gradient."""
    size, change = len(position), 0.0
    for k in range(0, size, LANES):
        store(state.work, k, load(position, k) - load(state.anchor, k))
    for j in range(len(hessian)):
        total = zeros(1)
        for k in range(0, size, LANES):
            total = multiply_add(load(hessian, j * size + k), load(state.work, k), total)
        state.gradient[j] = state.anchor_gradient[j] + lane_sum(total)
        change += state.work[j] * (state.gradient[j] + state.anchor_gradient[j])
    return change / 2


@helper
def _accelerate(
    hessian: np.ndarray, state: State, rate: float, since_restart: int
) -> tuple[float, int]:
    """A step of Nesterov's method, taken again without momentum if that would raise the loss.

    The gradient is linear, so further along the last move it costs no product of its own.
    """
    count, before = len(hessian), state.squares  # which only Adam needs
    for j in range(count):
        before[j] = state.gradient[j]
    while True:
        momentum, rise = nesterov_momentum(since_restart), 0.0
        for j in range(count):
            ahead = before[j] + momentum * state.gradient_change[j]
            state.velocity[j] = momentum * state.velocity[j] - rate * ahead
            state.position[j] = state.mean[j] + state.velocity[j]
        change = _measure(hessian, state, state.position)
        for j in range(count):
            state.gradient_change[j] = state.gradient[j] - before[j]
            rise += state.velocity[j] * (state.gradient[j] + before[j])
        if rise <= 0.0 or momentum == 0.0:
            break
        since_restart = 0
    for j in range(count):
        state.mean[j] = state.position[j]
    return change, since_restart + 1


@kernel
def batch_epochs(
    hessian: np.ndarray,
    state: State,
    rule: Rule,
    is_accelerated: bool,
    since_restart: int,
    rates: np.ndarray,
    first: int,
    anchor_loss: float,
    goal: float,
    ceiling: float,
    losses: np.ndarray,
    path: np.ndarray,
) -> tuple[int, int]:
    """Take a step for each rate, noting the loss and (if `path` has rows) the position.

    Returns the number taken, which is fewer if the loss leaves (goal, ceiling) or needs a nearer
    anchor, and the number since the momentum was last restarted.
    """
    floor, is_averaged = max(goal, LEAST_SHARE * anchor_loss), rule.average_from < NEVER
    _measure(hessian, state, state.position)
    for epoch in range(len(rates)):
        if is_accelerated:
            change, since_restart = _accelerate(hessian, state, rates[epoch], since_restart)
        else:
            take_step(state, rule, rates[epoch], first + epoch)
            update_mean(state, 1.0 / (first + epoch + 1) if is_averaged else 1.0)
            change = _measure(hessian, state, state.mean)
            if is_averaged:
                _measure(hessian, state, state.position)
        loss = losses[epoch] = anchor_loss + change
        if len(path):
            for j in range(path.shape[1]):
                path[epoch, j] = state.mean[j]
        if not (loss > floor or (anchor_loss == 0.0 and goal < 0.0)) or not loss < ceiling:
            return epoch + 1, since_restart
    return len(rates), since_restart
