"""gradcheck steps the user's own tensors, so its functions may ignore their arguments. adcheck's may not."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from adcheck.backends.pytorch.graphs import edge_of, edges_behind
from adcheck.problem import InvalidProblem


def refuse_use_of_originals(outputs: Sequence[Tensor], originals: Mapping[str, object]) -> None:
    """Only copies are stepped, so that use would go unchecked, and `lambda *_: model(x)` would pass."""
    names = {
        edge_of(tensor): name
        for name, tensor in originals.items()
        if isinstance(tensor, Tensor) and tensor.requires_grad and not tensor.is_inference()
    }
    for edge in edges_behind(outputs) if names else ():
        if edge in names:
            raise InvalidProblem(
                f"the function uses the original of {names[edge]}, not the copy that it is given. Use the "
                "argument; or pass the module itself, as in check(model, x); or detach() a constant"
            )
