"""Any torch module as a PyTensor operation with gradients."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
import torch
from pytensor.graph import Apply, Op


class TorchOp(Op):
    """Lets a PyMC model call ``function``, which maps one tensor to one tensor.

    ``ndim`` is the number of axes of its result. A module gets its input in the precision of its
    weights, and the result is always float64.

    >>> x = pt.dvector("x")
    >>> y = TorchOp(lambda t: (t**2).sum(), ndim=0)(x)
    >>> pt.grad(y, x).eval({x: [1.0, 2.0]})
    array([2., 4.])
    """

    def __init__(self, function: Callable[[torch.Tensor], torch.Tensor], ndim: int = 1) -> None:
        weights = function.parameters() if isinstance(function, torch.nn.Module) else ()
        self._like = next(iter(weights), torch.zeros((), dtype=torch.float64))
        self._function, self._ndim = function, ndim

    def call(self, x: torch.Tensor) -> torch.Tensor:
        return self._function(x.to(self._like)).to(x)

    def make_node(self, *inputs: Any) -> Apply:
        output = pt.tensor(dtype="float64", shape=(None,) * self._ndim)
        return Apply(self, [pt.cast(pt.as_tensor(inputs[0]), "float64")], [output])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        with torch.no_grad():
            output_storage[0][0] = self.call(torch.tensor(inputs[0])).numpy()

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Any) -> list[Any]:
        return [_Pullback(self)(inputs[0], cotangents[0])]

    if not hasattr(Op, "pullback"):  # its name before PyTensor 3
        L_op: Any = pullback


class _Pullback(Op):
    """The product of a cotangent and the Jacobian."""

    def __init__(self, forward: TorchOp) -> None:
        self._forward = forward

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, [pt.as_tensor(x) for x in inputs], [inputs[0].type()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        x = torch.tensor(inputs[0], requires_grad=True)
        with torch.enable_grad():
            (gradient,) = torch.autograd.grad(self._forward.call(x), x, torch.tensor(inputs[1]))
        output_storage[0][0] = np.array(gradient.numpy())
