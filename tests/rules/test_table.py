"""A second rule for one function would replace the first in silence, once its file happened to load."""

import subprocess
import sys

COUNTING = """
import importlib.machinery, sys

class Table(dict):
    def __setitem__(self, key, handler):
        if key in self and self[key] is not handler:
            print(key)
        super().__setitem__(key, handler)

    def update(self, handlers):
        for key, handler in handlers.items():
            self[key] = handler

run = importlib.machinery.SourceFileLoader.exec_module

def exec_module(loader, module):
    run(loader, module)
    if module.__name__ == "adcheck_engine.rules.table":
        module.HANDLERS = Table()

importlib.machinery.SourceFileLoader.exec_module = exec_module
import pkgutil
import adcheck_engine.rules as rules

for found in pkgutil.walk_packages(rules.__path__, "adcheck_engine.rules."):
    importlib.import_module(found.name)
assert len(rules.table.HANDLERS) > 300
"""


def test_no_function_has_two_rules():
    done = subprocess.run([sys.executable, "-c", COUNTING], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
