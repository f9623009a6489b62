"""Judge synthetic rows against real ones: learners and scores."""
