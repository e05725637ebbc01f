"""What a lesson imports: the exercises, the kinds that mark them, and the course map."""

from kitlib.course.learner import exercise, progress
from kitlib.course.overview import course_map

__all__ = ["course_map", "exercise", "progress"]
