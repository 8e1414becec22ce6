from adcheck.backends.base import Backend
from adcheck.backends.registration import Registration


class _Autograd(Registration):
    """Its arrays are NumPy's, so there is nothing to detect."""

    name = "autograd"
    array_module = "autograd.numpy"
    packages = ("autograd",)
    is_framework = True
    differentiators = ("autograd.core.make_vjp", "autograd.core.make_jvp")

    def backend_class(self) -> type[Backend]:
        from adcheck.backends.hips_autograd.backend import Autograd

        return Autograd


AUTOGRAD = _Autograd()
