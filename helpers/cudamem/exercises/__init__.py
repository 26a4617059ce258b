"""The graders of the chapters' exercises. Skeletons and solutions are in the notebooks."""
