"""The ops as other people write them: correct, and owing nothing to kitlib's ops or its validator.

A wrong implementation is one of these with a line changed, so that two bugs can be combined.
"""

import inspect
import re


def sources(function, found=None):
    """The source of a function and of the helpers in this package that it reaches, by name."""
    found = {} if found is None else found
    found[function.__name__] = text = inspect.getsource(function)
    for name in re.findall(r"\w+", text):
        helper = function.__globals__.get(name)
        if name not in found and getattr(helper, "__module__", "").startswith(__name__):
            sources(helper, found)
    return found


def edited(function, *edits):
    """The function after each (old, new) replacement in its source and its helpers'."""
    if not edits:
        return function
    text = "\n".join(sources(function).values())
    for old, new in edits:
        assert old in text, f"{function.__name__} has no {old!r}"
        text = text.replace(old, new)
    scope = dict(function.__globals__)
    exec(text, scope)
    return scope[function.__name__]
