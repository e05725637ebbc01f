"""Right answers as learners write them: with nested loops, with lists, and vectorised.

Each comes from its task's text in the notebook, and knows nothing of the checker.
"""

from collections import defaultdict

RIGHT = defaultdict(list)


def right(id):
    return RIGHT[id].append
