"""What a lesson imports: the exercises, and the kinds that mark them."""

from kitlib.course.learner import exercise, progress

__all__ = ["exercise", "progress"]
