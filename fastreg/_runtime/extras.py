"""Optional dependencies, imported on first use."""

import importlib
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which comes with fastreg's '{extra}' extra. "
            f'In a clone of fastreg, run: pip install ".[{extra}]"'
        ) from error
