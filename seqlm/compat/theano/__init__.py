"""Theano 1.0 on Aesara. `modules` says where each name is; the other files patch what changed."""

import logging
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

from seqlm.compat.facades import FacadeFinder
from seqlm.compat.theano import flags
from seqlm.compat.theano.modules import MODULES, advice


def _prepare() -> None:
    """What `import theano` does."""
    from seqlm.compat.theano import compiling, convolution, settings

    logging.getLogger("filelock").setLevel(logging.INFO)  # or a script's own debug log fills up
    settings.configure()
    compiling.choose_default_mode()
    for name in ("meanings", "rewrites", "classes", "debugging"):  # they patch as they load
        import_module(f"{__name__}.{name}")
    convolution.patch_convolutions()


class _TheanoFinder(FacadeFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Some settings are fixed once Aesara has loaded, and it may load before `theano` does.
        if name == "aesara.configdefaults":
            flags.hand_to_aesara()
        return super().find_spec(name, path, target)

    def published(self, module: str, name: str, value: object) -> object:
        from seqlm.compat.theano import marks

        return marks.published(module, name, value)


FINDER = _TheanoFinder("theano", MODULES, advice, _prepare)
