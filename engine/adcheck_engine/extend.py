"""The one door for tools that are built on the engine.

Code outside the engine imports the package's public names, `structures`, and this module, and nothing else.

Setting up
    `register_caller` tells the engine that a tool's packages are not the user's code.
    `installed_path` tells whether a file is an installed package's.
    `registry` holds the custom rules in force, and `remembered` shows generated code to `source` mode.
    `definition_of` gives a function's syntax tree, or raises `Untransformable` if its source is gone.
    `module_of` gives that of its whole module.
    `may_hold_arrays` tells whether a function can reach an array other than its arguments.
    `supported_functions` lists what has a built-in rule.
Derivatives as linear maps
    `Trace`, `linearized` and `compiled_vjp` work on one array (or None, for zero) for each of `float_leaves`.
    `dense_tangent` and `given_tangents` convert between those and the tangents that users write.
Audits
    Under `auditing(Audit())`, the engine checks the user's rules and promises, and collects each `Fault`.
Observing
    `Trace(..., observer=Observer())` reports each `Node`, decision and `stop_gradient` as it happens.
    `used_entries` and `sweep_used_entries_backward` tell which entries of the finished tape depend on which.
Deciding on data, never on a message
    `Fault.kind` is a `FaultKind`. `InvalidTangentError.hint` is a `ShapeHint` or None, and
    `InvalidTangentError(message, hint)` ends the message with that hint.
    `rule_origin(error)` is the call of a user's rule that an error came from. One from a pullback also has
    the call's stack as `forward_frames`, and a note that repeats it, which is a `CallNote`.

The names in `_LAZY` are imported on first use. To keep start-up fast, read them where they
are called, as `extend.compiled_vjp(...)`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .core import registry
from .core.context import Audit, Fault, FaultKind, auditing
from .core.dependence import sweep_used_entries_backward, used_entries
from .core.errors import ShapeHint, refuse_second_order
from .core.fitting import fit, spread
from .core.frames import Site, name_of, site_of, user_stack
from .core.installations import installed_path
from .core.observer import Observer
from .core.packages import is_infrastructure, package_of, register_caller
from .core.records import Node
from .core.rule_kinds import ITEM, Elementwise, Linear
from .core.syntax_trees import nested_code, original_of, remembered
from .core.values import is_differentiable
from .custom.audits import default_rtol
from .custom.calls import CustomCall
from .custom.origins import CallNote, RuleOrigin, rule_origin
from .custom.pairing import conjugated, zeros_like
from .custom.plain_calls import plain_copy
from .rules import supported_functions
from .structures import float_leaves
from .structures.holdings import may_hold_arrays
from .tracing import Trace
from .transforms import dense_tangent, given_tangents, linearized

if TYPE_CHECKING:
    from .compiled import compiled_vjp
    from .source import adjoint_listing
    from .source.finding import Untransformable, definition_of, module_of

__all__ = [
    "ITEM",
    "Audit",
    "CallNote",
    "CustomCall",
    "Elementwise",
    "Fault",
    "FaultKind",
    "Linear",
    "Node",
    "Observer",
    "RuleOrigin",
    "ShapeHint",
    "Site",
    "Trace",
    "Untransformable",
    "adjoint_listing",
    "auditing",
    "compiled_vjp",
    "conjugated",
    "default_rtol",
    "definition_of",
    "dense_tangent",
    "fit",
    "float_leaves",
    "given_tangents",
    "installed_path",
    "is_differentiable",
    "is_infrastructure",
    "linearized",
    "may_hold_arrays",
    "module_of",
    "name_of",
    "nested_code",
    "original_of",
    "package_of",
    "plain_copy",
    "refuse_second_order",
    "register_caller",
    "registry",
    "remembered",
    "rule_origin",
    "site_of",
    "spread",
    "supported_functions",
    "sweep_used_entries_backward",
    "used_entries",
    "user_stack",
    "zeros_like",
]

_LAZY = {
    "compiled_vjp": ".compiled",
    "adjoint_listing": ".source",
    "definition_of": ".source.finding",
    "module_of": ".source.finding",
    "Untransformable": ".source.finding",
}

if not TYPE_CHECKING:  # or the type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY[name], __package__), name)
