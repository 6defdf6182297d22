"""Gradient descent by hand, three ways, against truefit, the closed form and scikit-learn.

Run it with `python examples/tutorial.py`. The algebra is in docs/derivations.md.

The loss is half the mean squared error. Its derivative by a parameter is the mean of each row's
error times that row's value of the parameter's column, and the intercept's column is all ones.
Every form below starts at zero, steps against that gradient and notes the loss after each epoch.
"""

import numpy as np

import truefit

RATE = 0.01
Y = [2, 4, 7, 9, 10, 11]
ONE_PREDICTOR = [[1], [2], [3], [4], [5], [6]]
THREE_PREDICTORS = [[1, 2, 8], [2, 3, 7], [3, 5, 5], [4, 7, 4], [5, 8, 2], [6, 9, 1]]


def scalar_form(X, y, epochs):
    """A name for each parameter. Predictors that the data lack count as zeros."""
    rows, n = [(*row, 0, 0)[:3] for row in X], len(y)
    a, b1, b2, b3, losses = 0.0, 0.0, 0.0, 0.0, []

    def errors():
        return [a + b1 * x1 + b2 * x2 + b3 * x3 - y[i] for i, (x1, x2, x3) in enumerate(rows)]

    for _ in range(epochs):
        e = errors()  # once, before any parameter moves, so that they all step together
        a -= RATE * sum(e) / n
        b1 -= RATE * sum(e[i] * rows[i][0] for i in range(n)) / n
        b2 -= RATE * sum(e[i] * rows[i][1] for i in range(n)) / n
        b3 -= RATE * sum(e[i] * rows[i][2] for i in range(n)) / n
        losses.append(sum(error**2 for error in errors()) / (2 * n))
    return [a, b1, b2, b3][: 1 + len(X[0])], losses


def loop_form(X, y, epochs):
    """A loop over the parameters. With a leading 1 in each row, the intercept is like the rest."""
    rows, n, k = [[1, *row] for row in X], len(y), 1 + len(X[0])
    theta, losses = [0.0] * k, []

    def errors():
        return [sum(theta[j] * rows[i][j] for j in range(k)) - y[i] for i in range(n)]

    for _ in range(epochs):
        e = errors()
        for j in range(k):
            theta[j] -= RATE * sum(e[i] * rows[i][j] for i in range(n)) / n
        losses.append(sum(error**2 for error in errors()) / (2 * n))
    return theta, losses


def matrix_form(X, y, epochs):
    """Both loops as matrix products."""
    X = np.c_[np.ones(len(y)), X]
    theta, losses = np.zeros(X.shape[1]), []
    for _ in range(epochs):
        theta -= RATE * X.T @ (X @ theta - y) / len(y)
        losses.append(np.mean((X @ theta - y) ** 2) / 2)
    return theta, losses


def library_form(X, y, epochs):
    """A number as the rate gives the textbook method, and tol=0 runs every epoch."""
    fit = truefit.fit(
        X, y, solver=truefit.GradientDescent(learning_rate=RATE, epochs=epochs, tol=0)
    )
    return fit.params, fit.history


FORMS = {"scalar": scalar_form, "loop": loop_form, "matrix": matrix_form, "truefit": library_form}


def closed_form(X, y):
    """The normal equations."""
    X = np.c_[np.ones(len(y)), X]
    return np.linalg.solve(X.T @ X, X.T @ y)


def answers(X, y):
    """The parameters by each method."""
    found = {
        "descent, 50 epochs": library_form(X, y, 50)[0],
        "descent, 5,000 epochs": library_form(X, y, 5000)[0],
        "closed form": closed_form(X, y),
        "truefit.fit": truefit.fit(X, y).params,
    }
    try:
        from sklearn.linear_model import LinearRegression
    except ImportError:
        return found
    model = LinearRegression().fit(X, y)
    return found | {"scikit-learn": np.r_[model.intercept_, model.coef_]}


def lesson(title, X, y):
    print(f"{title}\n\n{'Loss after epoch':22}{1:14}{2:14}{50:14}")
    expected = library_form(X, y, 50)[1]
    for name, form in FORMS.items():
        losses = form(X, y, 50)[1]
        assert np.allclose(losses, expected, rtol=1e-12, atol=0)
        print(f"{name:22}{losses[0]:14.9f}{losses[1]:14.9f}{losses[49]:14.9f}")

    print(f"\n{'':22}{'loss':>14}{'intercept':>14}{'slopes':>14}")
    for name, params in answers(X, y).items():
        loss, _ = truefit.loss_and_gradient(params, X, y)
        print(f"{name:22}{loss:14.9f}" + "".join(f"{value:14.9f}" for value in params))

    curvatures = np.linalg.svd(np.c_[np.ones(len(y)), X], compute_uv=False) ** 2 / len(y)
    per_digit = -1 / np.log10(1 - RATE * curvatures[-1])
    print(
        f"\nRates above {2 / curvatures[0]:.3g} diverge. At {RATE}, each tenfold cut in the error\n"
        f"along the loss's flattest direction takes {per_digit:,.0f} epochs.\n"
    )


if __name__ == "__main__":
    lesson("ONE PREDICTOR", ONE_PREDICTOR, Y)
    lesson("THREE PREDICTORS, NEARLY COLLINEAR", THREE_PREDICTORS, Y)
    print(
        "With nearly collinear columns the loss is a long, flat valley. Descent soon reaches its\n"
        "floor, so the loss looks settled while the parameters are still far from the closed form."
    )
