"""Experience to policies: learners and confidence bounds."""
