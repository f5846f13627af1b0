"""Every public function and class has explicit parameters, a complete docstring and an example that runs."""

import doctest
import inspect
import re
import shutil
from pathlib import Path

import pytest

import onoma

DOCTEST_FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
FUNCTIONS = [name for name in onoma.__all__ if name.islower()]


@pytest.mark.parametrize("name", onoma.__all__)
def test_docstring_examples_run(name, examples, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=DOCTEST_FLAGS)
    for test in doctest.DocTestFinder().find(getattr(onoma, name), globs={"onoma": onoma, "Path": Path}):
        runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_declare_and_document_their_parameters(name):
    function = getattr(onoma, name)
    parameters = inspect.signature(function).parameters
    assert all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values())
    docstring = inspect.getdoc(function)
    arguments = docstring.partition("Args:")[2].partition("Returns:")[0]
    assert re.findall(r"(?m)^    \*?(\w+):", arguments) == list(parameters)
    assert "Raises:" in docstring
