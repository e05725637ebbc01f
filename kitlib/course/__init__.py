"""The course's exercises, and the commands that run a workshop."""

from kitlib.course.learner import exercise, progress

__all__ = ["exercise", "progress"]
