"""`numpy.testing.Tester`, from which many packages made their `test` function as they loaded."""

import sys
from importlib import import_module
from pathlib import Path


class Tester:
    def __init__(self, package: object = None, **options: object) -> None:
        module = getattr(package, "__file__", None) or sys._getframe(1).f_globals["__file__"]
        self.package_path = package if isinstance(package, str) else str(Path(module).parent)

    def test(self) -> bool:
        """Run the package's tests, with pytest in the place of nose."""
        return not import_module("pytest").main([self.package_path])
