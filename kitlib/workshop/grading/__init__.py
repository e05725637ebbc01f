"""`kitlib grade`: find each learner's answers, run them, and report. See docs/grading.md."""
