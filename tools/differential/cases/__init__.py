"""The builders of cases, by family. Importing one registers it."""

from . import (
    arranging,
    elementwise,
    fourier,
    linalg,
    making,
    moving,
    products,
    reductions,
    selection,
    sorting,
    statistics,
    views,
)

__all__ = [
    "WITHOUT_COUNTERPART",
    "arranging",
    "elementwise",
    "fourier",
    "linalg",
    "making",
    "moving",
    "products",
    "reductions",
    "selection",
    "sorting",
    "statistics",
    "views",
]

# These compute no elements, or none that NumPy can check. The specs cover them.
WITHOUT_COUNTERPART = {
    *("devices", "set_device", "with_device", "reset_device", "stream", "with_stream", "event", "sync"),
    *("help", "stats", "reclaim", "scope", "free", "keep", "pointer_info", "unsafe_ptr", "unsafe_wrap"),
    *("load", "save", "plot", "imshow", "clock"),
    *("kernel", "module", "texture", "explain", "profile", "annotate", "seed", "generator"),
    *("from_dlpack", "to_dlpack", "export", "import", "tostruct", "buffer", "cdef", "tostring"),
    *("grad", "value_and_grad", "stop_gradient", "checkpoint", "custom_vjp", "default_generator", "multinomial"),
    *("randperm", "choice", "set_dtype", "with_dtype"),
}
